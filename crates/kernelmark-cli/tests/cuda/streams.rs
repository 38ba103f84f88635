//! Closures on a user's own stream, which cudarc makes. Filling 10 MB takes the simulator 100 µs.

use std::sync::Arc;
use std::time::Duration;

use cudarc::driver::{CudaContext, CudaStream, DriverError, result, sys};
use kernelmark::{BenchOptions, CompareOptions, GpuStream, Measurement, Timing, Verdict};

use crate::machine::{NVIDIA, in_process};

pub struct User {
    pub stream: Arc<CudaStream>,
    pub timed: GpuStream,
    memory: sys::CUdeviceptr,
}

impl User {
    pub fn new() -> Self {
        let stream = CudaContext::new(0).unwrap().new_stream().unwrap();
        // SAFETY: the context is current, and the process ends with the test.
        unsafe {
            let timed = GpuStream::cuda(stream.cu_stream().cast()).unwrap();
            Self { timed, memory: result::malloc_sync(20_000_000).unwrap(), stream }
        }
    }

    pub fn work_on(&self, stream: &CudaStream, micros: usize) -> Result<(), DriverError> {
        // SAFETY: the simulator checks the range.
        unsafe { result::memset_d8_async(self.memory, 0, 100_000 * micros, stream.cu_stream()) }
    }

    pub fn work(&self, micros: usize) -> Result<(), DriverError> {
        self.work_on(&self.stream, micros)
    }

    fn time(&self, closure: impl FnMut() -> Result<(), DriverError>) -> Measurement {
        self.timed.do_bench(closure, &BenchOptions::default().runs(20)).unwrap()
    }
}

#[track_caller]
fn assert_takes(times: &Measurement, micros: f64) {
    let is_right = (times.median_ns() / 1e3 / micros - 1.0).abs() < 0.001;
    assert!(is_right && times.warnings().is_empty(), "{times:?}");
}

#[track_caller]
fn assert_warns(times: &Measurement, words: &str) {
    assert!(times.warnings().iter().any(|warning| warning.contains(words)), "{times:?}");
}

fn sleep_a_millisecond() {
    std::thread::sleep(Duration::from_millis(1));
}

#[test]
fn a_host_that_sleeps_before_launching_does_not_change_the_time() {
    in_process(NVIDIA, "", || {
        let user = User::new();
        let late = || (sleep_a_millisecond(), user.work(100)).1;
        assert_takes(&user.time(late), 100.0);
        let by_host = BenchOptions::default().runs(5).timing(Timing::Dispatch);
        assert!(user.timed.do_bench(late, &by_host).unwrap().min_ns() > 1.1e6);
    });
}

#[test]
fn time_grows_in_step_with_the_launches() {
    in_process(NVIDIA, "", || {
        let user = User::new();
        for launches in [8, 64, 512] {
            let times = user.time(|| (0..launches).try_for_each(|_| user.work(20)));
            assert_takes(&times, 20.0 * launches as f64);
        }
    });
}

#[test]
fn work_on_a_side_stream_is_counted_and_named() {
    in_process(NVIDIA, "", || {
        let user = User::new();
        let side = user.stream.context().new_stream().unwrap();
        let times = user.time(|| user.work(20).and(user.work_on(&side, 200)));
        assert!(times.min_ns() > 2e5, "{times}");
        assert_warns(&times, "side stream");
    });
}

#[test]
fn a_closure_that_synchronises_or_fills_the_queue_finishes_and_is_labelled() {
    in_process(NVIDIA, "", || {
        let user = User::new();
        let waiting = user.time(|| user.work(100).and(user.stream.synchronize()));
        let flooding = user.time(|| (0..1100).try_for_each(|_| user.work(11)));
        assert!(waiting.min_ns() >= 1e5 && flooding.min_ns() >= 1100.0 * 11e3);
        [waiting, flooding].iter().for_each(|times| assert_warns(times, "delay in launching"));
    });
}

#[test]
fn a_closure_that_compiles_on_its_first_call_is_still_held() {
    in_process(NVIDIA, "", || {
        let (user, mut is_first) = (User::new(), true);
        let times = user.time(|| {
            if std::mem::take(&mut is_first) {
                std::thread::sleep(Duration::from_millis(300));
                user.stream.context().synchronize()?;
            }
            (sleep_a_millisecond(), user.work(100)).1
        });
        assert_takes(&times, 100.0);
    });
}

#[test]
fn a_card_that_is_slow_for_its_first_150_ms_is_timed_after_that() {
    in_process(NVIDIA, "waking_ms=150", || {
        let user = User::new();
        let times = user.time(|| user.work(100));
        assert!(times.max_ns() < 100_100.0, "{times:?}");
    });
}

#[test]
fn with_no_compiler_the_stream_is_unheld_and_that_is_said() {
    in_process(NVIDIA, "driver=11080", || {
        let user = User::new();
        assert_warns(&user.time(|| user.work(100)), "work was queued (no usable NVRTC");
    });
}

#[test]
fn a_closure_that_fails_gets_no_time_and_leaves_the_stream_usable() {
    in_process(NVIDIA, "", || {
        let (user, mut calls) = (User::new(), 0);
        let failing = || match (calls += 1, calls).1 {
            ..20 => user.work(100).map_err(|_| "the driver"),
            _ => Err("out of luck"),
        };
        let error = user.timed.do_bench(failing, &BenchOptions::default()).unwrap_err();
        assert_eq!(error.message(), "out of luck");
        assert_takes(&user.time(|| user.work(100)), 100.0);
    });
}

#[test]
fn pairs_find_one_percent_and_no_difference_where_there_is_none() {
    in_process(NVIDIA, "", || {
        let mut user = User::new();
        // SAFETY: the stream outlives it.
        let timed = unsafe { GpuStream::cuda(user.stream.cu_stream().cast()) }.unwrap();
        for (micros, verdict) in [(101, Verdict::Slower), (100, Verdict::Equivalent)] {
            let warm = CompareOptions::default().clear_cache(false);
            let paired =
                timed.do_bench_paired(&mut user, |u| u.work(100), |u| u.work(micros), &warm);
            assert_eq!(paired.as_ref().unwrap().verdict, verdict, "{paired:?}");
        }
    });
}

#[test]
fn the_streams_own_context_is_used_and_the_threads_is_put_back() {
    in_process(NVIDIA, "devices=2", || {
        // SAFETY: null is allowed, and is refused while the thread has no context.
        let orphan = unsafe { GpuStream::cuda(std::ptr::null_mut()) };
        assert!(orphan.unwrap_err().help().unwrap().contains("current context"));
        let stream = CudaContext::new(1).unwrap().new_stream().unwrap();
        let other = CudaContext::new(0).unwrap();
        // SAFETY: the stream and both contexts outlive it.
        let timed = unsafe { GpuStream::cuda(stream.cu_stream().cast()) }.unwrap();
        assert!(format!("{timed:?}").contains("Simulator 1"));
        drop(timed);
        assert_eq!(result::ctx::get_current().unwrap(), Some(other.cu_ctx()));
    });
}

#[test]
fn the_example_runs() {
    in_process(NVIDIA, "", || crate::example::main().unwrap());
}

#[test]
fn a_borrowed_stream_is_a_device_and_borrowed_memory_is_left_to_its_owner() {
    in_process(NVIDIA, "", || {
        let user = User::new();
        // SAFETY: the stream and the memory last as long as the process.
        let (device, buffer) =
            unsafe { (user.timed.device(), user.timed.borrow_buffer(user.memory, 16, ())) };
        assert_eq!(device.raw_stream(), Some(user.stream.cu_stream().cast()));
        assert_eq!([4, 16].map(|at| buffer.raw_address(at, 4)), [Some(user.memory + 4), None]);
        buffer.write(4, &[7; 4]).unwrap();
        drop(buffer);
        let mut kept = [0u8; 4];
        // SAFETY: the simulator checks the range, and would refuse memory that had been freed.
        unsafe { result::memcpy_dtoh_async(&mut kept, user.memory + 4, user.stream.cu_stream()) }
            .unwrap();
        user.stream.synchronize().unwrap();
        assert_eq!(kept, [7; 4]);

        let case: kernelmark::Case = "saxpy:n=100".parse().unwrap();
        let options = BenchOptions::default().runs(2).clear_cache(false).timing(Timing::Kernel);
        let result = kernelmark::run_benchmark(&case, device, &options).unwrap();
        assert!(result.median_ns.is_some(), "{result}");
    });
}
