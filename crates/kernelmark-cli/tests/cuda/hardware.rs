//! Timing tests that hold on any GPU. `scripts/hardware-test` names a real one in
//! `KERNELMARK_TEST_DEVICE`; otherwise they run on the simulator.

use std::ffi::c_void;
use std::time::Duration;

use kernelmark::device::Clock;
use kernelmark::{BenchOptions, Case, GpuStream, Measurement, Timing, open_device};
use libloading::Library;

use crate::machine::{AMD, NVIDIA, in_process};

/// A product with large tiles takes 20 ms.
pub const SETTINGS: &str = "kernel_ns=2000 slow=20000000@,128, memory_mib=600";

fn on_each_device(test: impl Fn(&str)) {
    match std::env::var("KERNELMARK_TEST_DEVICE") {
        Ok(device) => test(&device),
        Err(_) => in_process(&[NVIDIA, AMD].concat(), SETTINGS, || {
            ["cuda", "rocm"].into_iter().for_each(test)
        }),
    }
}

#[track_caller]
fn assert_near(measured: f64, expected: f64, tolerance: f64) {
    assert!((measured / expected - 1.0).abs() <= tolerance, "{measured} against {expected}");
}

#[test]
fn the_devices_clock_agrees_with_the_hosts_on_long_work() {
    on_each_device(|name| {
        // The simulator waits by reading the host's clock, so there both clocks become scripted.
        test_support::clock::tick(200);
        let device = open_device(name).unwrap();
        // The shortest sample, since a busy host only ever lengthens one.
        let time = |size: usize, timing| {
            let case: Case = format!("matmul:size={size}").parse().unwrap();
            let options = BenchOptions::default().timing(timing).clear_cache(false).runs(20);
            let result = kernelmark::run_benchmark(&case, &*device, &options).unwrap();
            (result.measurement().unwrap_or_else(|| panic!("{result}")).min_ns(), result.clock)
        };
        let mut sizes = (8..15).map(|power| (1 << power, time(1 << power, Timing::Kernel)));
        let (size, (by_device, clock)) = sizes.find(|(_, (ns, _))| *ns > 5e6).unwrap();
        assert_eq!(clock, Clock::Device);
        assert_near(by_device, time(size, Timing::Dispatch).0, 0.15);
    });
}

/// Two streams and a buffer of the test's own, made through the vendor's library.
struct Streams {
    library: Library,
    vendor: usize,
    handles: [*mut c_void; 2],
    memory: u64,
}

impl Streams {
    const BYTES: usize = 128 << 20;

    /// Runs `test` with the first stream borrowed, unless the device is wgpu's.
    fn on(name: &str, test: impl Fn(&Self, &GpuStream)) {
        let Some(vendor) = ["cuda", "rocm"].iter().position(|backend| name.starts_with(backend))
        else {
            return test_support::skip("streams", format!("{name} has none"));
        };
        // This loads the library, and makes the card current.
        let _device = open_device(name).unwrap();
        let files = [&["libcuda.so.1"][..], &["libamdhip64.so.7", "libamdhip64.so.6"]][vendor];
        // SAFETY: these are the vendor's functions with their own types, and the streams are never
        // destroyed.
        unsafe {
            let library = files.iter().find_map(|file| Library::new(*file).ok()).unwrap();
            let mut streams =
                Self { library, vendor, handles: [std::ptr::null_mut(); 2], memory: 0 };
            let create: extern "C" fn(*mut *mut c_void, u32) -> i32 =
                streams.function(["cuStreamCreate", "hipStreamCreateWithFlags"]);
            let allocate: extern "C" fn(*mut u64, usize) -> i32 =
                streams.function(["cuMemAlloc_v2", "hipMalloc"]);
            streams.handles.iter_mut().for_each(|handle| assert_eq!(create(handle, 1), 0));
            assert_eq!(allocate(&mut streams.memory, Self::BYTES), 0);
            test(&streams, &[GpuStream::cuda, GpuStream::hip][vendor](streams.handles[0]).unwrap());
        }
    }

    unsafe fn function<F: Copy>(&self, names: [&str; 2]) -> F {
        // SAFETY: the caller gives the function's type.
        *unsafe { self.library.get::<F>(names[self.vendor]) }.unwrap()
    }

    fn fill(&self, stream: usize) {
        // SAFETY: that is its type.
        let fill: extern "C" fn(u64, u8, usize, *mut c_void) -> i32 =
            unsafe { self.function(["cuMemsetD8Async", "hipMemsetD8Async"]) };
        assert_eq!(fill(self.memory, 1, Self::BYTES, self.handles[stream]), 0);
    }

    fn wait(&self) {
        // SAFETY: that is its type.
        let wait: extern "C" fn(*mut c_void) -> i32 =
            unsafe { self.function(["cuStreamSynchronize", "hipStreamSynchronize"]) };
        assert_eq!(wait(self.handles[0]), 0);
    }
}

fn time(stream: &GpuStream, closure: impl FnMut()) -> Measurement {
    stream.do_bench(closure, &BenchOptions::default().runs(9)).unwrap()
}

#[test]
fn device_time_follows_the_work_and_not_the_host() {
    on_each_device(|name| {
        Streams::on(name, |streams, timed| {
            let once = time(timed, || streams.fill(0)).median_ns();
            let late = time(timed, || {
                std::thread::sleep(Duration::from_millis(1));
                streams.fill(0);
            });
            assert_near(late.median_ns(), once, 0.05);
            let eight_times = time(timed, || (0..8).for_each(|_| streams.fill(0)));
            assert_near(eight_times.median_ns(), 8.0 * once, 0.2);
        });
    });
}

#[test]
fn waiting_and_side_streams_are_noticed() {
    on_each_device(|name| {
        Streams::on(name, |streams, timed| {
            let waiting = time(timed, || {
                streams.fill(0);
                streams.wait();
            });
            for (times, words) in
                [(waiting, "delay in launching"), (time(timed, || streams.fill(1)), "side stream")]
            {
                assert!(
                    times.warnings().iter().any(|warning| warning.contains(words)),
                    "{times:?}"
                );
            }
        });
    });
}
