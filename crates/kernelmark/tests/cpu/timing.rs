//! What is inside the clock, on a device that counts it.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use kernelmark::device::{
    Binding, Buffer, Ceiling, Clock, DeviceInfo, KernelChoice, Launch, Timer, Workload,
};
use kernelmark::{
    BenchResult, Cpu, Device, FnKernel, Kernel, Operation, Problem, Result, Status, Timing,
    ToProblem, run_benchmark, run_kernel,
};
use kernelmark_core::arm::Arm;
use kernelmark_core::rig::Rig;

use crate::{assert_ok, brief, case};

struct CountingAllocator;

thread_local!(static ALLOCATIONS: Cell<usize> = const { Cell::new(0) });

// SAFETY: every request goes to the system's allocator unchanged.
unsafe impl GlobalAlloc for CountingAllocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller's promise is passed on.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise is passed on.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: CountingAllocator = CountingAllocator;

/// The CPU, with a clock that reads a fixed time and notes what happened inside it.
struct Scripted {
    cpu: Cpu,
    info: DeviceInfo,
    reading: Option<f64>,
    timer: fn(&Scripted) -> Box<dyn Timer + '_>,
    ceiling: Result<Option<Ceiling>>,
    events: RefCell<String>,
    allocations_in_clock: RefCell<Vec<usize>>,
}

impl Scripted {
    fn new(reading: Option<f64>) -> Self {
        let mut info = DeviceInfo::new("scripted", "a fake");
        (info.ramp, info.default_cache) = (Duration::ZERO, kernelmark::Cache::Warm);
        Self {
            cpu: Cpu::new(),
            info,
            reading,
            timer: |device| Box::new(device),
            ceiling: Ok(None),
            events: RefCell::new(String::with_capacity(1 << 20)),
            allocations_in_clock: RefCell::default(),
        }
    }
}

impl Device for Scripted {
    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    fn allocate(&self, bytes: usize) -> Result<Rc<dyn Buffer>> {
        self.cpu.allocate(bytes)
    }

    fn synchronize(&self) -> Result<()> {
        self.events.borrow_mut().push('s');
        Ok(())
    }

    fn evict_caches(&self) -> Result<Option<String>> {
        self.events.borrow_mut().push('e');
        Ok(None)
    }

    fn kernel(&self, choice: &KernelChoice) -> Result<Box<dyn Kernel>> {
        self.cpu.kernel(choice)
    }

    fn timer(&self) -> Box<dyn Timer + '_> {
        (self.timer)(self)
    }

    fn ceiling(&self, _: &Workload) -> Result<Option<Ceiling>> {
        self.ceiling.clone()
    }
}

impl Timer for &Scripted {
    fn clock(&self) -> Clock {
        Clock::Device
    }

    fn step_ns(&self) -> f64 {
        1.0
    }

    fn time(&mut self, work: &mut dyn FnMut() -> Result<()>) -> Result<Option<f64>> {
        self.events.borrow_mut().push('(');
        let before = ALLOCATIONS.get();
        work()?;
        let allocations = ALLOCATIONS.get() - before;
        self.allocations_in_clock.borrow_mut().push(allocations);
        self.events.borrow_mut().push(')');
        Ok(self.reading)
    }
}

/// Doubles `x`, and notes each call in the device's events.
fn doubling(device: &Scripted, options: &kernelmark::BenchOptions) -> BenchResult {
    let operation = Operation::new("double")
        .input("x", [8])
        .output([8])
        .flops(8000)
        .reference(|inputs, out| (0..8).for_each(|i| out[i] = 2.0 * inputs[0][i]));
    let kernel = FnKernel::new("mine", |inputs, out| {
        device.events.borrow_mut().push('k');
        (0..8).for_each(|i| out[i] = 2.0 * inputs[0][i]);
    });
    run_kernel(&operation, device, &kernel, options).unwrap()
}

#[test]
fn neither_fused_nor_unfused_allocates_inside_the_clock() {
    for (text, kernel) in
        ["ffn:tokens=9,hidden=16,inner=40,gated=1", "attention_block:tokens=9,hidden=16,heads=2"]
            .into_iter()
            .flat_map(|text| ["tuned", "unfused", "naive"].map(|kernel| (text, kernel)))
    {
        let device = Scripted::new(Some(1e6));
        assert_ok(
            &run_benchmark(&case(text), &device, &brief().kernel(kernel).timing(Timing::Kernel))
                .unwrap(),
        );
        // The first call, which is a check, may size the kernel's scratch.
        assert_eq!(
            device.allocations_in_clock.borrow()[1..].iter().sum::<usize>(),
            0,
            "{text} {kernel}"
        );
    }
}

#[test]
fn caches_are_evicted_before_each_sample_and_outside_its_clock() {
    let device = Scripted::new(Some(1e6));
    assert_eq!(doubling(&device, &brief().clear_cache(true)).samples_ns, [1e6; 6]);
    // The warm-up and three samples, the checked calls, and three more samples.
    let events = device.events.borrow();
    let evicted: Vec<usize> = events.split("(k)(k)").map(|run| run.matches('e').count()).collect();
    assert_eq!(evicted.into_iter().filter(|count| *count > 0).take(2).collect::<Vec<_>>(), [4, 3]);
    assert!(events.contains("(k)e(k)e(k)e(k)e(k)(k)") && !events.contains("(e"), "{events}");
}

#[test]
fn a_cold_batch_gives_each_call_its_own_copy() {
    let (device, mut addresses) = (Scripted::new(Some(10.0)), Vec::new());
    let kernel = FnKernel::new("mine", |inputs, out| {
        addresses.push(inputs[0].as_ptr());
        out.fill(0.0);
    });
    let result = run_kernel(
        &Operation::new("zero").input("x", [8]).output([8]),
        &device,
        &kernel,
        &brief().clear_cache(true),
    )
    .unwrap();
    drop(kernel);
    addresses.sort();
    addresses.dedup();
    assert_eq!((result.calls_per_sample, addresses.len()), (Some(32), 32));
}

#[test]
fn no_copy_is_used_twice_after_a_shared_eviction() {
    let (mut device, addresses) = (Scripted::new(None), RefCell::new(Vec::new()));
    device.timer = |device| device.cpu.timer();
    device.info.shares_host_memory = true;
    let kernel = FnKernel::new("mine", |inputs, out| {
        device.events.borrow_mut().push('k');
        addresses.borrow_mut().push(inputs[0].as_ptr());
        out.fill(0.0);
    });
    let problem = Operation::new("zero").input("x", [8]).output([8]).to_problem().unwrap();
    let rig = Rig::new(&device, problem, &brief().clear_cache(true)).unwrap();
    let mut arms = [(); 2].map(|()| rig.arm(&kernel).unwrap());
    assert_eq!(arms.each_mut().map(|arm| arm.share_next_eviction().unwrap()), [96; 2]);
    for side in [0, 1, 1, 0, 1] {
        arms[side].sample(30, true).unwrap();
    }
    // The fourth sample finds only six copies left.
    let events = device.events.take();
    assert_eq!(events.split('e').map(str::len).collect::<Vec<_>>(), [0, 90, 30, 30]);
    assert!(addresses.borrow()[..90].is_sorted_by(|a, b| a < b));
}

#[test]
fn dispatch_timing_waits_for_the_device_and_leaves_other_runs_alone() {
    let device = Scripted::new(Some(1e6));
    assert_eq!(doubling(&device, &brief().timing(Timing::Dispatch)).clock, Clock::Host);
    let events = device.events.take();
    assert!(
        events.starts_with("sks") && events.ends_with("ks") && !events.contains('('),
        "{events}"
    );
    assert_eq!(doubling(&device, &brief()).clock, Clock::Device);
}

#[test]
fn a_dead_device_clock_falls_back_to_the_hosts_and_says_so() {
    let result = doubling(&Scripted::new(None), &brief());
    assert_eq!(
        (result.status, result.clock, result.samples_ns.len()),
        (Status::Ok, Clock::Host, 6)
    );
    assert!(result.warnings[0].contains("no usable reading"));
}

#[test]
fn beating_the_ceiling_is_suspect_only_where_the_ceiling_is_the_whole_devices() {
    let outcome = |reading, covers_matrix_units, headroom| {
        let (mut device, mut ceiling) =
            (Scripted::new(Some(reading)), Ceiling::new(1e9, 1e12, "DRAM"));
        (ceiling.covers_matrix_units, ceiling.headroom) = (covers_matrix_units, headroom);
        device.ceiling = Ok(Some(ceiling));
        let result = doubling(&device, &brief());
        (result.status, result.share_of_ceiling())
    };
    assert_eq!(outcome(16_000.0, true, 1.0), (Status::Ok, Some("50% of compute".to_owned())));
    assert_eq!(outcome(1000.0, true, 1.0), (Status::Suspect, None));
    assert_eq!([outcome(1000.0, false, 1.0).0, outcome(1000.0, true, 8.0).0], [Status::Ok; 2]);
}

#[test]
fn a_ceiling_that_cannot_be_measured_says_why_and_keeps_the_time() {
    let mut device = Scripted::new(Some(1000.0));
    device.ceiling = Err(kernelmark::Error::failed("out of memory").with_help("free some"));
    let result = doubling(&device, &brief());
    assert_eq!((result.status, result.median_ns), (Status::Ok, Some(1000.0)));
    assert!(result.warnings.contains(&"no ceiling was measured: out of memory; free some".into()));
}

#[test]
fn an_in_place_kernel_starts_each_sample_afresh_and_never_overflows() {
    let operation = Operation::new("grow")
        .in_place([4])
        .reference(|_, out| out.iter_mut().for_each(|x| *x *= 1000.0));
    let seen = RefCell::new(Vec::new());
    let kernel = FnKernel::new("mine", |_, out| {
        out.iter_mut().for_each(|x| *x *= 1000.0);
        seen.borrow_mut().push(out[0]);
    });
    let result = run_kernel(&operation, &Cpu::new(), &kernel, &brief().runs(500)).unwrap();
    assert_ok(&result);
    let (calls, seen) = (result.calls_per_sample.unwrap() as usize, seen.borrow());
    assert!(
        calls <= 14 && seen[seen.len() - 500 * calls..].iter().all(|x| x.is_finite()),
        "{calls}"
    );
}

/// A user's own kernel, which reaches its tensors by address and writes one float too many.
struct Stray {
    tensor: usize,
    index: isize,
    /// Whether it waits for a timed call, which unlike a checked one finds no NaN in `out`.
    waits: bool,
}

struct Straying<'a> {
    honest: Box<dyn Launch + 'a>,
    /// Until it has been written to.
    target: Option<*mut f32>,
    watched: Option<Binding>,
}

impl Kernel for Stray {
    fn name(&self) -> &str {
        "stray"
    }

    fn prepare<'a>(
        &'a self,
        device: &'a dyn Device,
        problem: &Problem,
        copies: &[Vec<Binding>],
    ) -> Result<Box<dyn Launch + 'a>> {
        let honest = Box::leak(device.kernel(&KernelChoice::named("naive", 1))?)
            .prepare(device, problem, copies)?;
        let target = Cpu::address(&copies[0][self.tensor])
            .unwrap()
            .cast::<f32>()
            .wrapping_offset(self.index);
        let watched = self.waits.then(|| copies[0][2].clone());
        Ok(Box::new(Straying { honest, target: Some(target), watched }))
    }
}

impl Launch for Straying<'_> {
    fn launch(&mut self, copy: usize) -> Result<()> {
        let mut first = [0; 4];
        self.watched.iter().try_for_each(|out| out.buffer.read(out.offset, &mut first))?;
        self.honest.launch(copy)?;
        if let Some(target) = self.target.take_if(|_| !f32::from_le_bytes(first).is_nan()) {
            // SAFETY: the address is in the tensor or its guard, which are one allocation.
            unsafe { *target += 1.0 };
        }
        Ok(())
    }
}

#[test]
fn one_stray_write_is_caught_even_during_timing() {
    for (tensor, index, waits, words) in [
        (2, 16, false, "1 element written past the end of `out`, from index 16"),
        (2, -1, false, "before the start of `out`"),
        (0, 3, false, "1 element of the input `a` changed, from index 3"),
        (1, 0, true, "during the timed calls: 1 element of the input `b` changed"),
    ] {
        let result = run_kernel(
            &case("matmul:size=4"),
            &Cpu::new(),
            &Stray { tensor, index, waits },
            &brief(),
        )
        .unwrap();
        assert!(
            result.status == Status::Wrong && result.reason.as_ref().unwrap().contains(words),
            "{result}"
        );
    }
}

#[test]
fn a_coarse_clock_is_not_given_up_because_the_host_was_held_up() {
    /// Ticks once in 32 calls, while the host stalls in the first samples.
    struct Coarse<'a>(&'a Scripted, u32);

    impl Timer for Coarse<'_> {
        fn clock(&self) -> Clock {
            Clock::Device
        }

        fn step_ns(&self) -> f64 {
            65_536.0
        }

        fn time(&mut self, work: &mut dyn FnMut() -> Result<()>) -> Result<Option<f64>> {
            self.0.events.borrow_mut().clear();
            work()?;
            // The checks come first, and make one call at a time.
            self.1 += u32::from(self.0.events.borrow().len() > 1);
            if self.1 <= 3 {
                std::thread::sleep(Duration::from_millis(1));
            }
            let ticks = self.0.events.borrow().len() / 32;
            Ok((ticks > 0).then_some(ticks as f64 * 65_536.0))
        }
    }

    let mut device = Scripted::new(None);
    device.timer = |device| Box::new(Coarse(device, 0));
    let result = doubling(&device, &brief());
    assert_eq!((result.clock, result.median_ns), (Clock::Device, Some(2048.0)), "{result:?}");
}
