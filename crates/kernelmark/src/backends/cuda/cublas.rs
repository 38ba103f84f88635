//! cuBLAS as a kernel. It runs only what is wholly its own, so that no time of ours is ever
//! reported under its name.

use std::ffi::{CStr, c_int};
use std::ptr::null_mut;
use std::rc::Rc;

use kernelmark_core::device::{Binding, Device, Kernel, KernelChoice, Launch};
use kernelmark_core::graph::{MatMulDims, Plan, Step};
use kernelmark_core::{DType, Error, Precision, Problem, Result};

use super::Gpu;
use super::context::Context;
use super::ffi::cublas::{self as c, Cublas};
use super::ffi::driver::Address;
use super::ffi::{Handle, LibraryName, Status, output};
use super::memory::DeviceBuffer;
use super::program::{Enqueue, Places, PreparedSteps};
use super::vendor::Vendor;
use crate::backends::support::bound_graph;

const LIBRARY: LibraryName = LibraryName {
    vendor: Vendor::Nvidia,
    files: [&["libcublas.so.13", "libcublas.so.12"], &["cublas64_13.dll", "cublas64_12.dll"]],
    companions: Some(&["libcublasLt.so.", "cublasLt64_"]),
};
const HELP: &str = "run `pip install nvidia-cublas` (`nvidia-cublas-cu12` for a CUDA 12 driver), or set CUDA_PATH to a toolkit";
/// What NVIDIA recommends for Hopper. Without one of its own, a captured call allocates.
const WORKSPACE: usize = 32 << 20;

pub struct Peer {
    name: String,
    uses_tf32: bool,
}

impl Peer {
    pub fn new(choice: &KernelChoice) -> Self {
        Self { name: choice.to_string(), uses_tf32: choice.setting("math") == Some("tf32") }
    }
}

impl Kernel for Peer {
    fn name(&self) -> &str {
        &self.name
    }

    fn precision(&self) -> Option<Precision> {
        self.uses_tf32.then_some(Precision::Tf32)
    }

    fn prepare<'a>(
        &'a self,
        device: &'a dyn Device,
        problem: &Problem,
        copies: &[Vec<Binding>],
    ) -> Result<Box<dyn Launch + 'a>> {
        let (gpu, graph) = (Gpu::of(device)?, bound_graph(problem, copies)?);
        let (plan, dtype) = (Plan::fused(graph), graph.dtype());
        let lacks = || Error::unsupported(format!("cublas has no {}", problem.pattern()));
        let is_blas = |step: &Step| {
            matches!(
                step,
                Step::MatMul { bias: None, activation: None, residual: None, .. }
                    | Step::Axpy { .. }
            )
        };
        if !plan.steps.iter().all(is_blas) {
            return Err(lacks());
        }
        if self.uses_tf32 && dtype != DType::F32 {
            return Err(Error::unsupported(format!(
                "tf32 is a way to multiply f32, and not {dtype}"
            )));
        }
        let lens = graph.tensors().iter().map(|tensor| tensor.elements());
        if lens.chain(plan.temporaries.iter().copied()).any(|len| c_int::try_from(len).is_err()) {
            return Err(Error::unsupported("cublas counts elements in 32 bits"));
        }
        let session = Rc::new(Session::open(&gpu.context, dtype, self.uses_tf32)?);
        let temporaries: Vec<_> = plan.temporaries.iter().map(|len| len * dtype.size()).collect();
        let places = Places::new(gpu, problem, copies, &temporaries)?;
        let out = graph.tensors().iter().find(|tensor| tensor.role.is_written());
        let out_len = out.map_or(0, |out| out.elements());
        PreparedSteps::prepare(gpu, places, session.describe()?, |places, copy| {
            let bind = |step: &Step| -> Result<Enqueue> {
                let (session, at) = (Rc::clone(&session), |slot| places.address(copy, slot));
                match *step {
                    Step::MatMul { dims, a, b, out, .. } => {
                        let addresses = [a, b, out].map(at);
                        // SAFETY: the slots have these sides, and the program keeps them allocated.
                        Ok(Box::new(move || unsafe { session.multiply(&dims, addresses) }))
                    }
                    Step::Axpy { alpha, x, out } => {
                        let addresses = [x, out].map(at);
                        // SAFETY: likewise; only the graph's own `out` is updated in place.
                        Ok(Box::new(move || unsafe { session.axpy(alpha, out_len, addresses) }))
                    }
                    _ => Err(lacks()),
                }
            };
            plan.steps.iter().map(bind).collect()
        })
    }
}

/// A handle that is tied to the context's stream.
struct Session {
    calls: Cublas,
    handle: Handle,
    context: Rc<Context>,
    element: c_int,
    compute: c_int,
    workspace: DeviceBuffer,
}

impl Session {
    fn open(context: &Rc<Context>, dtype: DType, uses_tf32: bool) -> Result<Self> {
        let workspace = DeviceBuffer::new(context, WORKSPACE)?;
        // A version that is too new for the driver loads, and then cannot make a handle.
        let found = LIBRARY.find(|library| {
            let calls = Cublas::load(&library)?;
            // SAFETY: it writes one handle, for the context that the allocation entered.
            match output(null_mut(), |to| unsafe { (calls.create)(to) }) {
                Ok(handle) => Ok((calls, handle)),
                Err(status) => Err(Error::unsupported(format!(
                    "{} does not start ({})",
                    library.file_name(),
                    status_name(&calls, status)
                ))),
            }
        });
        let (calls, handle) =
            found.map_err(|error| error.at("no usable cuBLAS").with_help(HELP))?;
        let element = match dtype {
            DType::F16 => c::F16,
            DType::BF16 => c::BF16,
            _ => c::F32,
        };
        let compute = if uses_tf32 { c::COMPUTE_TF32 } else { c::COMPUTE_F32 };
        let session =
            Self { calls, handle, context: Rc::clone(context), element, compute, workspace };
        // SAFETY: the stream and the workspace outlive the handle. Setting the stream discards the
        // workspace, so it comes first.
        unsafe {
            let workspace = session.workspace.address;
            session.call(|calls| (calls.set_stream)(handle, context.stream))?;
            session.call(|calls| (calls.set_workspace)(handle, workspace, WORKSPACE))?;
            session.call(|calls| (calls.set_math)(handle, c::FULL_REDUCTION))?;
        }
        Ok(session)
    }

    fn call(&self, call: impl FnOnce(&Cublas) -> Status) -> Result<()> {
        self.context.enter()?;
        let status = call(&self.calls);
        self.context.count_launches(1);
        let message = || format!("cuBLAS reports {}", status_name(&self.calls, status));
        match status {
            0 => Ok(()),
            c::ALLOCATION_FAILED | c::ARCHITECTURE_MISMATCH | c::NOT_SUPPORTED => {
                Err(Error::unsupported(message()).with_help("use smaller sizes, or another dtype"))
            }
            _ => Err(Error::failed(message())
                .with_help("set CUBLAS_LOGINFO_DBG=1 and CUBLAS_LOGDEST_DBG=stderr for its log")),
        }
    }

    fn describe(&self) -> Result<String> {
        let mut version = 0;
        // SAFETY: it writes one integer.
        self.call(|calls| unsafe { (calls.version)(self.handle, &mut version) })?;
        let math = match self.compute {
            c::COMPUTE_TF32 => "CUBLAS_COMPUTE_32F_FAST_TF32",
            _ => "CUBLAS_COMPUTE_32F, no TF32",
        };
        let [major, minor, patch] = [version / 10000, version / 100 % 100, version % 100];
        Ok(format!("cuBLAS {major}.{minor}.{patch}: {math}, no reduced-precision reduction"))
    }

    /// # Safety
    /// The addresses hold matrices of these sides, all within 32 bits, until the stream has drained.
    unsafe fn multiply(&self, dims: &MatMulDims, [a, b, out]: [Address; 3]) -> Result<()> {
        let [batch, m, n, k] = [dims.batch, dims.m, dims.n, dims.k].map(|side| side as c_int);
        // cuBLAS is column-major, so it is asked for outᵀ = bᵀ·aᵀ.
        let (op_a, pitch_a) = if dims.transpose_a { (c::TRANSPOSED, m) } else { (c::AS_STORED, k) };
        let (op_b, pitch_b) = if dims.transpose_b { (c::TRANSPOSED, k) } else { (c::AS_STORED, n) };
        let [one, zero] = [&1.0f32, &0.0].map(|scalar| std::ptr::from_ref(scalar).cast());
        let [len_a, len_b, len_out] = [m * k, k * n, m * n].map(i64::from);
        let Self { handle, element, compute, .. } = *self;
        // SAFETY: the caller vouches for the matrices.
        #[rustfmt::skip]
        let launch = |calls: &Cublas| unsafe {
            match batch {
                1 => (calls.gemm)(
                    handle, op_b, op_a, n, m, k,
                    one, b, element, pitch_b, a, element, pitch_a,
                    zero, out, element, n,
                    compute, c::ANY_ALGORITHM,
                ),
                _ => (calls.gemm_batch)(
                    handle, op_b, op_a, n, m, k,
                    one, b, element, pitch_b, len_b, a, element, pitch_a, len_a,
                    zero, out, element, n, len_out,
                    batch, compute, c::ANY_ALGORITHM,
                ),
            }
        };
        self.call(launch)
    }

    /// # Safety
    /// Both addresses hold `len` elements, within 32 bits, until the stream has drained.
    unsafe fn axpy(&self, alpha: f32, len: usize, [x, out]: [Address; 2]) -> Result<()> {
        let (Self { handle, element, .. }, alpha) = (self, (&raw const alpha).cast());
        // SAFETY: the caller vouches for the vectors, and `alpha` is read before the call returns.
        self.call(|calls| unsafe {
            (calls.axpy)(
                *handle,
                len as c_int,
                alpha,
                c::F32,
                x,
                *element,
                1,
                out,
                *element,
                1,
                c::F32,
            )
        })
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        _ = self.context.wait();
        // SAFETY: this is the handle's only owner.
        unsafe { (self.calls.destroy)(self.handle) };
    }
}

fn status_name(calls: &Cublas, status: Status) -> String {
    // SAFETY: it gives a static string for any status.
    unsafe { CStr::from_ptr((calls.error_name)(status)) }.to_string_lossy().into_owned()
}
