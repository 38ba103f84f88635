//! Testing the clock, the verdicts and the check on a real device.
//!
//! Any kernel launched 101 times takes 1% longer than the same launched 100 times, so every device
//! has workloads of known ratio.

use std::rc::Rc;

use kernelmark_core::arm::Arm;
use kernelmark_core::check::Probe;
use kernelmark_core::clock::HOST_CLOCK;
use kernelmark_core::device::{Binding, Cache, Clock, Device, Kernel, Launch};
use kernelmark_core::record::{Finding, Verdict};
use kernelmark_core::rig::Rig;
use kernelmark_core::sampler::{self, real_time};
use kernelmark_core::{
    BenchOptions, Case, CompareOptions, DType, ErrorKind, Measurement, Problem, Result, Tensor,
    ToProblem,
};
use serde::{Deserialize, Serialize};

use super::Contender;
use crate::closure::order_seed;

/// The verdicts of many comparisons whose true speed-up is known.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Trials {
    pub count: usize,
    pub faster: usize,
    pub slower: usize,
    pub equivalent: usize,
    /// Intervals that hold the true speed-up.
    pub covering: usize,
    pub elapsed_ns: Vec<f64>,
}

impl Trials {
    pub fn add(&mut self, finding: &Finding, true_speedup: f64) {
        self.count += 1;
        self.faster += usize::from(finding.verdict == Verdict::Faster);
        self.slower += usize::from(finding.verdict == Verdict::Slower);
        self.equivalent += usize::from(finding.verdict == Verdict::Equivalent);
        self.covering += usize::from(
            finding.interval.is_some_and(|[low, high]| (low..=high).contains(&true_speedup)),
        );
        self.elapsed_ns.push(finding.elapsed_ns as f64);
    }

    pub fn median_ns(&self) -> Option<f64> {
        Measurement::new(self.elapsed_ns.clone()).map(|times| times.median_ns())
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Cell {
    pub workload: String,
    pub identical: Trials,
    /// B does 1% more work.
    pub changed: Trials,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct SelfTest {
    pub adapter: String,
    pub clock: Clock,
    pub step_ns: f64,
    /// What the clock reads with nothing inside it.
    pub overhead_ns: Option<f64>,
    pub cells: Vec<Cell>,
    pub honest_passes: bool,
    /// Each planted fault, and whether it was caught.
    pub faults: Vec<(String, bool)>,
}

const LAUNCHES: u64 = 100;

pub(super) fn run(
    contender: &Contender,
    trials: usize,
    options: &BenchOptions,
    comparing: &CompareOptions,
    beat: &dyn Fn(),
) -> Result<SelfTest> {
    let device = contender.device.open()?;
    let (device, kernel) = (device.as_ref(), device.kernel(&contender.kernel)?);
    let options = options.clone().clear_cache(options.cache == Some(Cache::Cold));
    let rig = |case: &str| Rig::new(device, case.parse::<Case>()?.to_problem()?, &options);
    let altered = |launches, fault| Altered { kernel: kernel.as_ref(), launches, fault };

    let mut cells = Vec::new();
    for workload in ["matmul:m=8,n=64,k=64", "saxpy:n=8192"] {
        let kernels = [LAUNCHES, LAUNCHES, LAUNCHES + 1].map(|launches| altered(launches, None));
        let rig = rig(workload)?;
        let [baseline, same, more] =
            kernels.each_ref().map(|kernel| rig.arm(kernel).map(Unchecked));
        let (mut baseline, mut tallies) = (baseline?, [Trials::default(), Trials::default()]);
        for (tally, (mut other, truth)) in
            tallies.iter_mut().zip([(same?, 1.0), (more?, LAUNCHES as f64 / (LAUNCHES + 1) as f64)])
        {
            for trial in 0..trials {
                beat();
                let comparing = if trial == 0 {
                    comparing.clone()
                } else {
                    comparing.clone().warmup(comparing.warmup / 10)
                };
                let pairing = sampler::compare(
                    [&mut baseline, &mut other],
                    &comparing,
                    order_seed(),
                    &real_time(),
                );
                pairing
                    .outcomes
                    .into_iter()
                    .try_for_each(|outcome| outcome.error.map_or(Ok(()), Err))?;
                tally.add(&pairing.finding, truth);
            }
        }
        let [identical, changed] = tallies;
        cells.push(Cell { workload: format!("{LAUNCHES} × {workload}"), identical, changed });
    }

    let verdict = |fault| -> Result<Option<ErrorKind>> {
        beat();
        let (kernel, rig) = (altered(1, fault), rig("matmul:m=16,n=16,k=4096")?);
        Ok(sampler::check(&mut rig.arm(&kernel)?, Probe::WITHOUT_TIMING)
            .error
            .map(|error| error.kind()))
    };
    let faults = FAULTS
        .iter()
        .map(|(name, fault)| {
            Ok(((*name).to_owned(), verdict(Some(*fault))? == Some(ErrorKind::Wrong)))
        })
        .collect::<Result<_>>()?;
    let mut timer = device.timer();
    let empty: Vec<f64> =
        (0..101).filter_map(|_| timer.time(&mut || Ok(())).ok().flatten()).collect();
    let overhead_ns = Measurement::new(empty)
        .map(|times| times.median_ns())
        .or((timer.clock() == Clock::Host).then_some(HOST_CLOCK.overhead_ns));
    Ok(SelfTest {
        adapter: device.info().adapter.clone(),
        clock: timer.clock(),
        step_ns: timer.step_ns(),
        overhead_ns,
        cells,
        honest_passes: verdict(None)?.is_none(),
        faults,
    })
}

/// Many launches of an in-place kernel are not its pattern, so these arms go unchecked.
struct Unchecked<A>(A);

impl<A: Arm> Arm for Unchecked<A> {
    fn traits(&self) -> kernelmark_core::arm::Traits {
        self.0.traits()
    }

    fn sample(&mut self, calls: u64, after_switch: bool) -> Result<Option<f64>> {
        self.0.sample(calls, after_switch)
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Fault {
    Zeros,
    OneNan,
    Bf16,
    DroppedTerm,
    FirstCallOnly,
    Overrun,
    ChangedInput,
}

const FAULTS: [(&str, Fault); 7] = [
    ("writes zeros", Fault::Zeros),
    ("leaves one NaN", Fault::OneNan),
    ("rounds to bf16", Fault::Bf16),
    ("drops one term of 4,096", Fault::DroppedTerm),
    ("works on the first call only", Fault::FirstCallOnly),
    ("writes past the end", Fault::Overrun),
    ("changes its input", Fault::ChangedInput),
];

/// A kernel launched several times over, or made wrong from the host.
struct Altered<'k> {
    kernel: &'k dyn Kernel,
    launches: u64,
    fault: Option<Fault>,
}

impl Kernel for Altered<'_> {
    fn name(&self) -> &str {
        self.kernel.name()
    }

    fn prepare<'a>(
        &'a self,
        device: &'a dyn Device,
        problem: &Problem,
        copies: &[Vec<Binding>],
    ) -> Result<Box<dyn Launch + 'a>> {
        let (launches, inner) = (self.launches, self.kernel.prepare(device, problem, copies)?);
        Ok(match self.fault {
            None => Box::new(Repeated { inner, launches }),
            Some(fault) => Box::new(Faulty { inner, fault, copies: copies.into(), has_run: false }),
        })
    }
}

struct Repeated<'a> {
    inner: Box<dyn Launch + 'a>,
    launches: u64,
}

impl Launch for Repeated<'_> {
    fn launch(&mut self, copy: usize) -> Result<()> {
        self.inner.repeat(copy, self.launches)
    }
}

/// On a matrix product, whose tensors are `a`, `b` and `out`.
struct Faulty<'a> {
    inner: Box<dyn Launch + 'a>,
    fault: Fault,
    copies: Rc<[Vec<Binding>]>,
    has_run: bool,
}

impl Launch for Faulty<'_> {
    fn launch(&mut self, copy: usize) -> Result<()> {
        let (a, out) = (&self.copies[copy][0], &self.copies[copy][2]);
        let write = |binding: &Binding, at: usize, bytes: &[u8]| {
            binding.buffer.write(binding.offset + at, bytes)
        };
        let read = |binding: &Binding, len: usize| {
            let mut bytes = vec![0; len];
            binding.buffer.read(binding.offset, &mut bytes).map(|()| bytes)
        };
        if self.fault == Fault::FirstCallOnly && std::mem::replace(&mut self.has_run, true) {
            return Ok(());
        }
        let first_term = read(a, 4)?;
        if self.fault == Fault::DroppedTerm {
            write(a, 0, &[0; 4])?;
        }
        self.inner.launch(copy)?;
        match self.fault {
            Fault::Zeros => write(out, 0, &vec![0; out.bytes]),
            Fault::OneNan => write(out, out.bytes - 4, &f32::NAN.to_le_bytes()),
            Fault::Bf16 => {
                let narrow =
                    Tensor::from_bytes([out.bytes / 4], DType::F32, &read(out, out.bytes)?)?
                        .into_dtype(DType::BF16);
                write(out, 0, &narrow.into_dtype(DType::F32).bytes())
            }
            Fault::DroppedTerm => write(a, 0, &first_term),
            Fault::FirstCallOnly => Ok(()),
            Fault::Overrun => write(out, out.bytes, &[0; 4]),
            Fault::ChangedInput => write(a, 0, &[0; 4]),
        }
    }
}
