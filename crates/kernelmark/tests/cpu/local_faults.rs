//! One fault in a large output, and one call in thousands.

use std::ops::Range;

use kernelmark::device::{Binding, Kernel, KernelChoice, Launch};
use kernelmark::record::CheckKind;
use kernelmark::{
    BenchOptions, BenchResult, CompareOptions, Cpu, Device, FnKernel, Operation, Problem, Result,
    Status, check_kernel, compare_kernels, run_kernel,
};

use crate::{assert_ok, brief, case};

/// The tuned kernel, with some elements of `out` made a thousandth larger afterwards.
struct Spoilt(Box<dyn Kernel>, Range<usize>);

struct SpoiltLaunch<'a>(Box<dyn Launch + 'a>, Binding, Range<usize>);

impl Kernel for Spoilt {
    fn name(&self) -> &str {
        "spoilt"
    }

    fn prepare<'a>(
        &'a self,
        device: &'a dyn Device,
        problem: &Problem,
        copies: &[Vec<Binding>],
    ) -> Result<Box<dyn Launch + 'a>> {
        let out = copies[0].last().unwrap().clone();
        Ok(Box::new(SpoiltLaunch(self.0.prepare(device, problem, copies)?, out, self.1.clone())))
    }
}

impl Launch for SpoiltLaunch<'_> {
    fn launch(&mut self, copy: usize) -> Result<()> {
        self.0.launch(copy)?;
        let Binding { buffer, offset, .. } = &self.1;
        self.2.clone().try_for_each(|index| {
            let mut bytes = [0; 4];
            buffer.read(offset + 4 * index, &mut bytes)?;
            buffer.write(offset + 4 * index, &(1.001 * f32::from_le_bytes(bytes)).to_le_bytes())
        })
    }
}

#[test]
fn a_few_wrong_elements_of_a_large_output_are_found_and_placed() {
    let cpu = Cpu::new();
    for (text, cols, row) in [
        ("matmul:m=9000,n=400,k=500,ta=1", 400, 4567),
        ("matmul_bias_relu:m=9000,n=400,k=500", 400, 777),
        ("ffn:tokens=12000,hidden=128,inner=400,gated=1", 128, 3001),
        ("attention:heads=4,kv_heads=2,q_len=2100,kv_len=2200,dim=32,causal=1", 32, 5432),
        ("attention_block:tokens=4000,hidden=64,heads=2", 64, 2345),
    ] {
        let tuned = cpu.kernel(&KernelChoice::parse("tuned", 1).unwrap()).unwrap();
        let spoilt = Spoilt(tuned, row * cols + 9..row * cols + 17);
        let result = check_kernel(&case(text), &cpu, &spoilt, &brief()).unwrap();
        let is_placed =
            result.reason.as_ref().is_some_and(|reason| reason.contains(&format!("row {row}")));
        assert!(result.status == Status::Wrong && is_placed, "{result}");
        assert_ne!(result.check.unwrap().kind, CheckKind::Full, "{text}");
    }
}

#[test]
fn one_wrong_element_of_a_large_declared_operation_is_found() {
    const N: usize = 3_000_000;
    let operation = Operation::new("square").input("x", [N]).output([N]).flops(N);
    let operation =
        operation.reference(|inputs, out| (0..N).for_each(|i| out[i] = inputs[0][i].powi(2)));
    let kernel = FnKernel::new("mine", |inputs, out| {
        (0..N).for_each(|i| out[i] = inputs[0][i].powi(2));
        out[1_234_567] += 1e-3;
    });
    let result = check_kernel(&operation, &Cpu::new(), &kernel, &brief()).unwrap();
    assert!(
        result.status == Status::Wrong && result.to_string().contains("element 1234567"),
        "{result}"
    );
}

const SAXPY: &str = "saxpy:n=16";
const GEMV: &str = "gemv:k=8,n=4";

/// A product that keeps its sums between calls. `is_late` says by the call's number whether the
/// output is copied before they are ready, and `order` which term comes first.
fn racy(is_late: fn(u32) -> bool, order: fn(u32) -> usize) -> FnKernel<'static> {
    let (mut calls, mut sums) = (0, [0.0; 4]);
    FnKernel::new("racy", move |inputs, out| {
        calls += 1;
        let terms = (0..8).map(|term| (term + order(calls)) % 8);
        let sum = |col: usize| terms.clone().map(|p| inputs[0][p] * inputs[1][4 * p + col]).sum();
        let before = std::mem::replace(&mut sums, std::array::from_fn(sum));
        out.copy_from_slice(if is_late(calls) { &before } else { &sums });
    })
}

#[track_caller]
fn assert_rare(result: &BenchResult) {
    let is_told = result.help.as_ref().is_some_and(|help| help.contains("race"));
    assert!(result.status == Status::Wrong && result.median_ns.is_none() && is_told, "{result}");
}

#[test]
fn a_race_that_only_reads_the_last_calls_sums_gets_no_time() {
    let (cpu, options) = (Cpu::new(), BenchOptions::default().warmup_runs(1).runs(2));
    assert_rare(
        &check_kernel(&case(GEMV), &cpu, &racy(|call| call % 150 == 0, |_| 0), &options).unwrap(),
    );
    assert_rare(
        &run_kernel(&case(GEMV), &cpu, &racy(|call| call % 499 == 0, |_| 0), &options).unwrap(),
    );
    let (honest, rare) = (racy(|_| false, |_| 0), racy(|call| call % 499 == 0, |_| 0));
    let options = CompareOptions::default().warmup(Default::default()).pairs(8);
    let compared = compare_kernels(&case(GEMV), &cpu, &honest, &rare, &options).unwrap();
    assert_rare(&compared.b);
    assert_eq!((compared.a.status, compared.finding.speedup), (Status::Ok, None));
}

#[test]
fn a_rare_fault_of_an_in_place_kernel_is_found() {
    let mut calls = 0;
    let kernel = FnKernel::new("mine", |inputs, out| {
        calls += 1;
        let skipped = usize::from(calls % 499 == 0);
        out.iter_mut().zip(inputs[0]).skip(skipped).for_each(|(out, x)| *out += 2.0 * x);
    });
    assert_rare(&run_kernel(&case(SAXPY), &Cpu::new(), &kernel, &brief()).unwrap());
}

#[test]
fn a_fault_that_only_the_timed_calls_meet_is_seen_in_their_outputs() {
    // A timed call finds its own last result in `out`, and a checked one finds NaN.
    let kernel = FnKernel::new("mine", |inputs, out| {
        let is_timed = !out[0].is_nan();
        (0..4)
            .for_each(|col| out[col] = (0..8).map(|p| inputs[0][p] * inputs[1][4 * p + col]).sum());
        out[3] += f32::from(is_timed);
    });
    let result = run_kernel(&case(GEMV), &Cpu::new(), &kernel, &BenchOptions::default()).unwrap();
    assert_rare(&result);
    assert!(result.to_string().contains("during the timed calls"), "{result}");
}

#[test]
fn adding_in_another_order_on_each_call_is_honest() {
    let kernel = racy(|_| false, |call| call as usize / 3);
    assert_ok(&run_kernel(&case(GEMV), &Cpu::new(), &kernel, &brief()).unwrap());
}
