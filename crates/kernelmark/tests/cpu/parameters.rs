//! Parameters meet families too, and a kernel that repacks them is not accused for it.

use std::cell::{Cell, OnceCell, RefCell};

use kernelmark::device::{Binding, Kernel, Launch};
use kernelmark::{
    CompareOptions, Cpu, Device, FnKernel, Operation, Problem, Result, Status, check_kernel,
    compare_kernels, run_kernel,
};

use crate::{assert_ok, brief, case};

const GEMV: &str = "gemv:k=40,n=9";

fn gemv(x: &[f32], weights: &[f32], out: &mut [f32], load: impl Fn(f32) -> f32) {
    let cols = out.len();
    for (col, out) in out.iter_mut().enumerate() {
        *out = x.iter().zip(weights[col..].iter().step_by(cols)).map(|(x, w)| x * load(*w)).sum();
    }
}

type Load = fn(f32) -> f32;

/// Ways to load a weight that are right on plain ones, each with the family that shows it.
const FAULTS: [(Load, &str); 3] = [
    (|weight| weight.clamp(-65504.0, 65504.0), "very large values of both signs in `b`"),
    (|weight| if weight.abs() < 1e-7 { 0.0 } else { weight }, "very small values in `b`"),
    (|weight| weight.abs() * (weight / weight.abs()), "rows of zeros in `b`"),
];

#[test]
fn a_fault_in_loading_the_weights_is_found_in_a_graph_and_in_a_declared_operation() {
    let declared = Operation::new("own").input("x", [40]).parameter("b", [40, 9]).output([9]);
    let declared = declared.flops(720).reference(|inputs, out| {
        (0..9)
            .for_each(|col| out[col] = (0..40).map(|p| inputs[0][p] * inputs[1][9 * p + col]).sum())
    });
    for (load, family) in FAULTS {
        let kernel =
            FnKernel::new("mine", move |inputs, out| gemv(inputs[0], inputs[1], out, load));
        let results = [
            check_kernel(&case(GEMV), &Cpu::new(), &kernel, &brief()).unwrap(),
            check_kernel(&declared, &Cpu::new(), &kernel, &brief()).unwrap(),
        ];
        for result in results {
            let is_named = result.reason.as_ref().is_some_and(|reason| reason.contains(family));
            assert!(result.status == Status::Wrong && is_named, "{family}: {result}");
        }
    }
}

/// It copies its weights when it is prepared, into memory that all of its launches share.
struct Repacking<'a> {
    packed: &'a RefCell<Vec<f32>>,
    load: Load,
    calls: FnKernel<'a>,
}

impl<'a> Repacking<'a> {
    fn new(packed: &'a RefCell<Vec<f32>>, load: Load) -> Self {
        let calls =
            FnKernel::new("calls", |inputs, out| gemv(inputs[0], &packed.borrow(), out, |w| w));
        Self { packed, load, calls }
    }
}

impl Kernel for Repacking<'_> {
    fn name(&self) -> &str {
        "repacking"
    }

    fn prepare<'a>(
        &'a self,
        device: &'a dyn Device,
        problem: &Problem,
        copies: &[Vec<Binding>],
    ) -> Result<Box<dyn Launch + 'a>> {
        let Binding { buffer, offset, bytes, .. } = &copies[0][1];
        let mut bytes = vec![0; *bytes];
        buffer.read(*offset, &mut bytes)?;
        let weights =
            bytes.as_chunks().0.iter().map(|bytes| (self.load)(f32::from_le_bytes(*bytes)));
        self.packed.replace(weights.collect());
        self.calls.prepare(device, problem, copies)
    }
}

#[test]
fn a_kernel_that_repacks_when_it_is_prepared_is_prepared_again() {
    let packed = RefCell::default();
    let run = |load| {
        run_kernel(&case(GEMV), &Cpu::new(), &Repacking::new(&packed, load), &brief()).unwrap()
    };
    assert_ok(&run(|weight| weight));
    for (load, family) in FAULTS {
        let result = run(load);
        assert!(result.reason.as_ref().is_some_and(|reason| reason.contains(family)), "{result}");
    }
}

#[test]
fn a_kernel_that_keeps_what_it_learnt_of_the_weights_on_its_first_call_is_not_accused() {
    let (copy, largest, setups) = (OnceCell::new(), OnceCell::new(), Cell::new(0));
    let copies = FnKernel::new("copies", |inputs, out| {
        gemv(inputs[0], copy.get_or_init(|| inputs[1].to_vec()), out, |w| w)
    });
    let keeps_scale = FnKernel::new("keeps the scale", |inputs, out| {
        let most =
            *largest.get_or_init(|| inputs[1].iter().fold(0.0, |most: f32, w| most.max(w.abs())));
        gemv(inputs[0], inputs[1], out, |w| w.clamp(-most, most))
    });
    let copies_after_setup = FnKernel::with_setup("copies after its setup", |_| {
        let own = OnceCell::new();
        move |inputs: &[&[f32]], out: &mut [f32]| {
            gemv(inputs[0], own.get_or_init(|| inputs[1].to_vec()), out, |w| w)
        }
    });
    let reads = FnKernel::with_setup("reads", |_| {
        setups.set(setups.get() + 1);
        |inputs: &[&[f32]], out: &mut [f32]| gemv(inputs[0], inputs[1], out, |w| w)
    });
    // The other arm shares the buffers, and must find the first weights in them.
    let options = CompareOptions::default().warmup(Default::default()).pairs(8);
    for kernel in [copies, keeps_scale, copies_after_setup] {
        let compared =
            compare_kernels(&case(GEMV), &Cpu::new(), &kernel, &reads, &options).unwrap();
        assert_ok(&compared.a);
        assert_ok(&compared.b);
    }
    setups.set(0);
    assert_ok(&run_kernel(&case(GEMV), &Cpu::new(), &reads, &brief()).unwrap());
    assert_eq!(setups.get(), 1);
}

#[test]
fn weights_take_the_values_of_an_attention_block_past_the_range_of_f16() {
    const HIDDEN: usize = 8;
    // One token attends to itself alone.
    let block = |most: f32| {
        FnKernel::new("mine", move |inputs, out| {
            let &[x, gamma, _, _, w_v, w_o] = inputs else { unreachable!() };
            let scale =
                (x.iter().map(|x| x * x).sum::<f32>() / HIDDEN as f32 + 1e-5).sqrt().recip();
            let normed: Vec<f32> =
                x.iter().zip(gamma).map(|(x, gamma)| x * scale * gamma).collect();
            let mut value = [0.0; HIDDEN];
            gemv(&normed, w_v, &mut value, |w| w);
            gemv(&value.map(|value| value.clamp(-most, most)), w_o, out, |w| w);
            out.iter_mut().zip(x).for_each(|(out, x)| *out += x);
        })
    };
    let problem = case("attention_block:tokens=1,hidden=8,heads=1");
    let check = |most| check_kernel(&problem, &Cpu::new(), &block(most), &brief()).unwrap();
    assert_ok(&check(f32::MAX));
    let result = check(65504.0);
    assert!(result.reason.as_ref().is_some_and(|reason| reason.contains("in `w_v`")), "{result}");
}
