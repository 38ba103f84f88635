//! A user's own implementation of each public trait, with only the methods that the release had.
//!
//! A type that writes only the required methods shows that no default has gone. One that writes all
//! of them shows that none has changed its signature.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use kernelmark::device::{
    Binding, Buffer, Ceiling, Clock, DeviceInfo, FreeMemory, KernelChoice, Launch, OutInit,
    PeakRate, Timer, Workload,
};
use kernelmark::{
    BenchOptions, BenchmarkPattern, Cache, DType, Device, Error, Fallible, GpuPeak, Graph, Kernel,
    Precision, Problem, Result, Status, Tensor, TensorSpec, Tier, Timing, ToProblem, check_kernel,
    do_bench, run_benchmark,
};

const ELEMENTS: usize = 96;
const CALL_NS: f64 = 1e6;

/// Writes only the required methods.
struct Least<T>(T);

/// Writes every method, and leaves the required ones to a [`Least`].
struct Most<T>(Least<T>);

struct Memory(RefCell<Vec<u8>>);

impl Buffer for Memory {
    fn write(&self, offset: usize, bytes: &[u8]) -> Result<()> {
        self.0.borrow_mut()[offset..][..bytes.len()].copy_from_slice(bytes);
        Ok(())
    }

    fn read(&self, offset: usize, bytes: &mut [u8]) -> Result<()> {
        bytes.copy_from_slice(&self.0.borrow()[offset..][..bytes.len()]);
        Ok(())
    }
}

thread_local! {
    /// The device's clock, which each launch moves on by [`CALL_NS`].
    static NOW_NS: std::cell::Cell<f64> = const { std::cell::Cell::new(0.0) };
}

impl Device for Least<DeviceInfo> {
    fn info(&self) -> &DeviceInfo {
        &self.0
    }

    fn allocate(&self, bytes: usize) -> Result<Rc<dyn Buffer>> {
        Ok(Rc::new(Memory(RefCell::new(vec![0; bytes]))))
    }

    fn synchronize(&self) -> Result<()> {
        Ok(())
    }

    fn evict_caches(&self) -> Result<Option<String>> {
        Ok(None)
    }

    fn kernel(&self, _choice: &KernelChoice) -> Result<Box<dyn Kernel>> {
        Ok(Box::new(Least(())))
    }
}

impl Device for Most<DeviceInfo> {
    fn info(&self) -> &DeviceInfo {
        self.0.info()
    }

    fn allocate(&self, bytes: usize) -> Result<Rc<dyn Buffer>> {
        self.0.allocate(bytes)
    }

    fn synchronize(&self) -> Result<()> {
        self.0.synchronize()
    }

    fn evict_caches(&self) -> Result<Option<String>> {
        self.0.evict_caches()
    }

    fn kernel(&self, _choice: &KernelChoice) -> Result<Box<dyn Kernel>> {
        Ok(Box::new(Most(Least(()))))
    }

    fn timer(&self) -> Box<dyn Timer + '_> {
        Box::new(Most(Least(())))
    }

    fn free_memory(&self) -> FreeMemory {
        FreeMemory::default()
    }

    fn ceiling(&self, _work: &Workload) -> Result<Option<Ceiling>> {
        Ok(Some(Ceiling::new(1e9, 1e9, "abacus")))
    }

    fn peak_rates(&self) -> Result<Vec<PeakRate>> {
        Ok(Vec::new())
    }

    fn take_peak_readings(&self) -> Option<GpuPeak> {
        None
    }
}

impl Timer for Least<()> {
    fn clock(&self) -> Clock {
        Clock::Device
    }

    fn step_ns(&self) -> f64 {
        1.0
    }

    fn time(&mut self, work: &mut dyn FnMut() -> Result<()>) -> Result<Option<f64>> {
        let start = NOW_NS.get();
        work().map(|()| Some(NOW_NS.get() - start))
    }
}

impl Timer for Most<()> {
    fn clock(&self) -> Clock {
        self.0.clock()
    }

    fn step_ns(&self) -> f64 {
        self.0.step_ns()
    }

    fn time(&mut self, work: &mut dyn FnMut() -> Result<()>) -> Result<Option<f64>> {
        self.0.time(work)
    }

    fn take_warnings(&mut self) -> Vec<String> {
        vec!["the beads stick".to_owned()]
    }
}

impl Kernel for Least<()> {
    fn name(&self) -> &str {
        "doubles"
    }

    fn prepare<'a>(
        &'a self,
        _device: &'a dyn Device,
        _problem: &Problem,
        copies: &[Vec<Binding>],
    ) -> Result<Box<dyn Launch + 'a>> {
        Ok(Box::new(Least(copies.to_vec())))
    }
}

impl Kernel for Most<()> {
    fn name(&self) -> &str {
        Kernel::name(&self.0)
    }

    fn threads(&self) -> usize {
        1
    }

    fn precision(&self) -> Option<Precision> {
        None
    }

    fn out_init(&self) -> OutInit {
        OutInit::Random
    }

    fn scratch(&self, _problem: &Problem) -> Result<Vec<TensorSpec>> {
        Ok(Vec::new())
    }

    fn prepare<'a>(
        &'a self,
        _device: &'a dyn Device,
        _problem: &Problem,
        copies: &[Vec<Binding>],
    ) -> Result<Box<dyn Launch + 'a>> {
        Ok(Box::new(Most(Least(copies.to_vec()))))
    }
}

impl Launch for Least<Vec<Vec<Binding>>> {
    fn launch(&mut self, copy: usize) -> Result<()> {
        let [x, out] = &self.0[copy][..] else { return Err(Error::failed("not two tensors")) };
        let mut bytes = vec![0; x.bytes];
        x.buffer.read(x.offset, &mut bytes)?;
        for value in bytes.as_chunks_mut().0 {
            *value = (2.0 * f32::from_le_bytes(*value)).to_le_bytes();
        }
        NOW_NS.set(NOW_NS.get() + CALL_NS);
        out.buffer.write(out.offset, &bytes)
    }
}

impl Launch for Most<Vec<Vec<Binding>>> {
    fn launch(&mut self, copy: usize) -> Result<()> {
        self.0.launch(copy)
    }

    fn repeat(&mut self, copy: usize, calls: u64) -> Result<()> {
        self.0.repeat(copy, calls)
    }

    fn resume(&mut self) {}

    fn rest(&mut self) {}

    fn detail(&self) -> Option<String> {
        Some("by hand".to_owned())
    }
}

impl BenchmarkPattern for Least<usize> {
    fn name(&self) -> &str {
        "double"
    }

    fn tier(&self) -> Tier {
        Tier::L1
    }

    fn graph(&self) -> Result<Graph> {
        let mut graph = Graph::builder(DType::F32);
        let x = graph.input("x", [self.0]);
        let doubled = graph.scale(x, 2.0);
        graph.finish(doubled)
    }
}

impl BenchmarkPattern for Most<usize> {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn tier(&self) -> Tier {
        self.0.tier()
    }

    fn graph(&self) -> Result<Graph> {
        self.0.graph()
    }

    fn sizes(&self) -> Vec<(&str, usize)> {
        vec![("n", self.0.0)]
    }

    fn inputs(&self) -> Vec<(&str, Tensor)> {
        let values = (0..self.0.0).map(|index| index as f32).collect();
        vec![("x", Tensor::new([self.0.0], values).unwrap())]
    }

    fn parameters(&self) -> Vec<(&str, Tensor)> {
        Vec::new()
    }
}

struct Ready(Problem);

impl ToProblem for Ready {
    fn case(&self) -> String {
        self.0.name().to_owned()
    }

    fn to_problem(&self) -> Result<Problem> {
        Ok(self.0.clone())
    }
}

struct Refusal;

impl Fallible for Refusal {
    fn into_result(self) -> Result<()> {
        Err(Error::failed("refused"))
    }
}

implements! { dyn BenchmarkPattern; ToProblem }
implements! { std::result::Result<Vec<u8>, String>; Fallible }

macro_rules! never_fail {
    ($($plain:ty),*) => { $(implements! { $plain; Fallible })* };
}

never_fail!((), bool, f32, f64, i8, i16, i32, i64, isize, u8, u16, u32, u64, usize);

fn abacus() -> Least<DeviceInfo> {
    let mut info = DeviceInfo::new("abacus", "Abacus 1");
    (info.default_cache, info.ramp) = (Cache::Warm, Duration::ZERO);
    Least(info)
}

#[test]
fn a_backend_with_only_the_required_methods_is_checked() {
    let (device, options) = (abacus(), BenchOptions::default());
    let kernel = device.kernel(&KernelChoice::named("tuned", 1)).unwrap();
    let problem = Ready(Least(ELEMENTS).to_problem().unwrap());
    let result = check_kernel(&problem, &device, kernel.as_ref(), &options).unwrap();
    assert_eq!((result.status, &*result.device), (Status::Ok, "abacus"), "{result}");
}

#[test]
fn a_backend_with_every_method_is_timed_by_its_own_clock() {
    let options = BenchOptions::default().warmup_runs(1).runs(5).timing(Timing::Kernel);
    let result = run_benchmark(&Most(Least(ELEMENTS)), &Most(abacus()), &options).unwrap();
    assert_eq!(
        (result.status, &*result.case, result.clock, result.median_ns, result.detail.as_deref()),
        (Status::Ok, "double:n=96", Clock::Device, Some(CALL_NS), Some("by hand")),
        "{result}"
    );
    assert_eq!(result.ceiling.unwrap().level, "abacus");
    assert!(result.warnings.iter().any(|warning| warning == "the beads stick"));
}

#[test]
fn a_closure_may_return_a_type_of_its_own() {
    let error = do_bench(|| Refusal, &BenchOptions::default()).unwrap_err();
    assert!(error.message().contains("refused"), "{error}");
}
