//! Bindings that a safe program could misuse, and memory that belongs to someone else.

use std::cell::RefCell;
use std::rc::Rc;

use kernelmark::device::{Binding, Launch};
use kernelmark::{
    BenchOptions, Case, Cpu, Device, Error, FnKernel, Kernel, Problem, Result, Status, ToProblem,
    check_kernel,
};

/// The only way that a program gets bindings: as a kernel that is being prepared.
#[derive(Default)]
struct Collector(RefCell<Vec<Binding>>);

impl Kernel for Collector {
    fn name(&self) -> &str {
        "collector"
    }

    fn prepare<'a>(
        &'a self,
        _: &'a dyn Device,
        _: &Problem,
        copies: &[Vec<Binding>],
    ) -> Result<Box<dyn Launch + 'a>> {
        self.0.replace(copies[0].clone());
        Err(Error::unsupported("it only collects"))
    }
}

fn bound(case: &str) -> (Problem, Vec<Binding>) {
    let (problem, collector) =
        (case.parse::<Case>().unwrap().to_problem().unwrap(), Collector::default());
    let result = check_kernel(&problem, &Cpu::new(), &collector, &BenchOptions::default()).unwrap();
    assert_eq!(result.status, Status::Skipped);
    (problem, collector.0.take())
}

fn refusal(kernel: &dyn Kernel, problem: &Problem, bindings: Vec<Binding>) -> String {
    kernel.prepare(&Cpu::new(), problem, &[bindings]).err().expect("it was accepted").to_string()
}

#[test]
fn bindings_that_alias_or_are_short_are_refused() {
    let (problem, bindings) = bound("gelu:n=64");
    let mut kernels: Vec<Box<dyn Kernel>> = vec![Box::new(FnKernel::new("mine", |_, _| ()))];
    for name in ["tuned", "naive"] {
        kernels.push(Cpu::new().kernel(&kernelmark::device::KernelChoice::named(name, 1)).unwrap());
    }
    let (x, mut shifted, mut short) = (&bindings[0], bindings[0].clone(), bindings[1].clone());
    (shifted.offset, short.bytes) = (x.offset + 252, 4);
    for kernel in &kernels {
        for out in [x, &shifted] {
            let said = refusal(kernel.as_ref(), &problem, vec![x.clone(), out.clone()]);
            assert!(said.contains("`out` shares memory with `x`"), "{said}");
        }
        for misfit in [vec![x.clone(), short.clone()], vec![x.clone()]] {
            assert!(refusal(kernel.as_ref(), &problem, misfit).contains("sizes of the tensors"));
        }
    }
}

#[test]
fn a_buffer_cannot_be_changed_while_a_closure_holds_its_slices() {
    let (problem, bindings) = bound("gelu:n=64");
    let (cpu, copies, attempts) = (Cpu::new(), [bindings.clone()], RefCell::new(Vec::new()));
    let (x, out) = (&bindings[0], &bindings[1]);
    let tuned = cpu.kernel(&kernelmark::device::KernelChoice::named("tuned", 1)).unwrap();
    let mut nested = tuned.prepare(&cpu, &problem, &copies).unwrap();
    let meddler = FnKernel::new("meddler", |_, _| {
        attempts.replace(vec![
            x.buffer.write(x.offset, &[0; 4]).is_ok(),
            out.buffer.write(out.offset, &[0; 4]).is_ok(),
            out.buffer.read(out.offset, &mut [0; 4]).is_ok(),
            nested.launch(0).is_ok(),
            x.buffer.read(x.offset, &mut [0; 4]).is_ok(),
        ]);
    });
    meddler.prepare(&cpu, &problem, &copies).unwrap().launch(0).unwrap();
    assert_eq!(*attempts.borrow(), [false, false, false, false, true]);
    out.buffer.write(out.offset, &[0; 4]).unwrap();
}

#[test]
fn a_built_in_kernel_runs_on_borrowed_memory() {
    let (problem, mut bindings) = bound("saxpy:n=3");
    let tensors = [[1.0f32, 2.0, 3.0], [10.0, 20.0, 30.0]].map(|all| Rc::new(RefCell::new(all)));
    let borrow = |binding: &mut Binding, tensor: &Rc<RefCell<[f32; 3]>>| {
        // SAFETY: the buffer keeps the array, which nothing else touches until the launch is over.
        binding.buffer = unsafe { Cpu::borrow_buffer(tensor.as_ptr().cast(), 12, tensor.clone()) };
        binding.offset = 0;
    };
    bindings.iter_mut().zip(&tensors).for_each(|(binding, tensor)| borrow(binding, tensor));
    assert_eq!(bindings[0].raw_address(), Some(tensors[0].as_ptr() as u64));
    let cpu = Cpu::new();
    let tuned = cpu.kernel(&kernelmark::device::KernelChoice::named("tuned", 1)).unwrap();
    tuned.prepare(&cpu, &problem, &[bindings.clone()]).unwrap().launch(0).unwrap();
    assert_eq!(*tensors[1].borrow(), [12.0, 24.0, 36.0]);

    borrow(&mut bindings[1], &tensors[0]);
    assert!(refusal(tuned.as_ref(), &problem, bindings).contains("shares memory"));
    assert_eq!(Rc::strong_count(&tensors[0]), 1, "the buffers have let their owner go");
}

#[test]
fn an_error_keeps_its_cause() {
    let error = kernelmark::record::Record::load("no/such/record.json").unwrap_err();
    let cause =
        std::error::Error::source(&error).and_then(|it| it.downcast_ref::<std::io::Error>());
    assert_eq!(cause.map(std::io::Error::kind), Some(std::io::ErrorKind::NotFound));
}

#[test]
fn a_tensor_is_refused_unless_its_elements_are_aligned() {
    let (problem, mut bindings) = bound("gelu:n=64");
    let kernel = FnKernel::new("mine", |_, _| ());
    bindings[1].offset += 2;
    let said = refusal(&kernel, &problem, bindings.clone());
    assert!(said.contains("out: a tensor is not aligned to 4 bytes"), "{said}");
    bindings[1].offset += 2;
    kernel.prepare(&Cpu::new(), &problem, &[bindings]).unwrap().launch(0).unwrap();
}

#[cfg(all(unix, feature = "files"))]
#[test]
fn a_c_kernel_is_refused_misaligned_tensors_and_those_that_a_closure_holds() {
    const SOURCE: &str = r#"// [kernelmark]
// pattern = "saxpy"
// entry = "saxpy"
// args = ["x", "out", "f32:alpha", "n"]

void saxpy(const float *x, float *out, float alpha, int n) {
    for (int i = 0; i < n; i++) out[i] += alpha * x[i];
}
"#;
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("saxpy.c");
    std::fs::write(&path, SOURCE).unwrap();
    let kernel = kernelmark::KernelFile::load(&path).unwrap().kernel("").unwrap();
    let (problem, mut bindings) = bound("saxpy:n=64");
    let (cpu, copies) = (Cpu::new(), [bindings.clone()]);
    let mut in_c = kernel.prepare(&cpu, &problem, &copies).unwrap();

    let meddler = FnKernel::new("meddler", |_, _| in_c.launch(0));
    let error = meddler.prepare(&cpu, &problem, &copies).unwrap().launch(0).unwrap_err();
    assert!(error.message().contains("held its slices"), "{error}");
    drop(meddler);
    in_c.launch(0).unwrap();

    bindings[0].offset += 1;
    assert!(refusal(&kernel, &problem, bindings).contains("x: a tensor is not aligned"));
}
