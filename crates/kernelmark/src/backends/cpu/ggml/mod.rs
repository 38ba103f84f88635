//! ggml's matrix product as a kernel for `linear`.

mod library;

use std::ffi::c_int;
use std::ptr::null_mut;
use std::time::{Duration, Instant};

use kernelmark_core::device::{Binding, Device, Kernel, Launch};
use kernelmark_core::graph::{MatMulDims, Plan};
use kernelmark_core::{DType, Error, Precision, Problem, Result};

use self::library::{Backend, Handle, InitParams, Library};
use super::buffer::HostBuffer;
use crate::platform::Bystanders;

/// Each way to store the weights is tried this often at least, and for about this long in all.
const TRIALS: usize = 5;
const TRIAL_TIME: Duration = Duration::from_millis(50);
/// It asserts this of memory that it is lent.
const ALIGNMENT: usize = 64;

pub(super) fn survey() -> (&'static str, Result<String>) {
    ("ggml", Library::load().map(Library::version))
}

pub(super) struct Ggml {
    pub threads: usize,
}

/// The sizes and the format of the weights, if the problem is `linear` in f32 or just like it.
fn layer_of(problem: &Problem) -> Option<(MatMulDims, DType)> {
    let (graph, [x, w, out]) = (problem.graph()?, problem.tensors()) else { return None };
    let (tensor, dims) = graph.weights().next()?;
    let is_plain = tensor == 1 && dims.transpose_b && !dims.transpose_a && dims.batch == 1;
    let has_its_types = [x.dtype, out.dtype] == [DType::F32; 2] && w.dtype.is_for_weights();
    (is_plain && has_its_types && Plan::unfused(graph).steps.len() == 1).then_some((dims, w.dtype))
}

impl Kernel for Ggml {
    fn name(&self) -> &str {
        "ggml"
    }

    fn threads(&self) -> usize {
        self.threads
    }

    /// For `q4_1` and `q5_1` it keeps the sum of 32 activations in an f16, which ends at 65,504.
    fn input_limit(&self) -> Option<f32> {
        Some(2000.0)
    }

    /// It rounds the activations to the kind of number that the weights have.
    fn precision_on(&self, problem: &Problem) -> Option<Precision> {
        match layer_of(problem)?.1 {
            DType::F32 => None,
            DType::F16 => Some(Precision::F16),
            DType::BF16 => Some(Precision::Bf16),
            _ => Some(Precision::Int8),
        }
    }

    fn prepare<'a>(
        &'a self,
        _: &'a dyn Device,
        problem: &Problem,
        copies: &[Vec<Binding>],
    ) -> Result<Box<dyn Launch + 'a>> {
        let layer = layer_of(problem)
            .ok_or_else(|| Error::unsupported("ggml runs only `linear`, with f32 activations"))?;
        Binding::validate(copies, problem.tensors())?;
        let backend = Backend::new(self.threads)?;
        let (kind, name) = fastest(&backend, layer, &copies[0])?;
        let products =
            copies.iter().map(|copy| Product::new(&backend, kind, layer, copy)?.ok_or_else(cannot));
        let mut launch = Products {
            products: products.collect::<Result<_>>()?,
            detail: format!("{}, weights in {name}", backend.library.version()),
            backend,
            is_threaded: self.threads > 1,
            bystanders: Bystanders::default(),
        };
        launch.rest();
        Ok(Box::new(launch))
    }
}

fn cannot() -> Error {
    Error::unsupported("this build of ggml cannot multiply such weights")
}

/// The kind of buffer in which the product is quickest. Repacked weights often are, but not always.
fn fastest(
    backend: &Backend,
    layer: (MatMulDims, DType),
    tensors: &[Binding],
) -> Result<(Handle, String)> {
    let mut tried = Vec::new();
    for kind in backend.buffer_types() {
        let product = Product::new(backend, kind.0, layer, tensors)?;
        tried.extend(product.map(|product| (Duration::MAX, product, kind)));
    }
    let (start, mut rounds) = (Instant::now(), 0);
    while tried.len() > 1 && (rounds < TRIALS || start.elapsed() < TRIAL_TIME) {
        for (least, product, _) in &mut tried {
            let start = Instant::now();
            product.compute(backend)?;
            *least = start.elapsed().min(*least);
        }
        rounds += 1;
    }
    tried.into_iter().min_by_key(|it| it.0).map(|it| it.2).ok_or_else(cannot)
}

/// A graph of one product, on its own copy of the weights and on our `x` and `out`.
struct Product {
    library: &'static Library,
    context: Handle,
    buffers: Vec<Handle>,
    graph: Handle,
    _tensors: Vec<Binding>,
}

impl Product {
    /// `None` if that kind of buffer is not for such weights.
    fn new(
        backend: &Backend,
        kind: Handle,
        (MatMulDims { m, n, k, .. }, format): (MatMulDims, DType),
        tensors: &[Binding],
    ) -> Result<Option<Self>> {
        let (it, no_memory) =
            (backend.library, || Error::unsupported("ggml could not allocate its tensors"));
        let mut weights = vec![0; tensors[1].bytes];
        tensors[1].buffer.read(tensors[1].offset, &mut weights)?;
        let ggml_type = |dtype: DType| dtype.format().gguf.unwrap_or_default() as c_int;
        // SAFETY: the calls are as the headers describe. The bindings have the tensors' sizes, and
        // are kept for as long as the graph.
        unsafe {
            let mem_size = 3 * (it.tensor_overhead)() + (it.graph_overhead)();
            let context =
                (it.init)(InitParams { mem_size, mem_buffer: null_mut(), no_alloc: true });
            (!context.is_null()).then_some(()).ok_or_else(no_memory)?;
            let graph = (it.new_graph)(context);
            let mut product = Self {
                library: it,
                context,
                buffers: Vec::new(),
                graph,
                _tensors: tensors.to_vec(),
            };
            // It is the only tensor so far, and so the only one that is allocated.
            let w = (it.new_tensor_2d)(context, ggml_type(format), k as i64, n as i64);
            let own = (it.backend_alloc_ctx_tensors_from_buft)(context, kind);
            product.buffers.push(Some(own).filter(|own| !own.is_null()).ok_or_else(no_memory)?);
            let x = (it.new_tensor_2d)(context, ggml_type(DType::F32), k as i64, m as i64);
            let out = (it.mul_mat)(context, w, x);
            for (tensor, binding) in [(x, &tensors[0]), (out, &tensors[2])] {
                binding.ensure_aligned(ALIGNMENT)?;
                let address = HostBuffer::address(binding)
                    .ok_or_else(|| Error::unsupported("ggml runs on the CPU only"))?;
                let lent = (it.backend_cpu_buffer_from_ptr)(address.cast(), binding.bytes);
                product.buffers.push(lent);
                ((it.backend_tensor_alloc)(lent, tensor, address.cast()) == 0)
                    .then_some(())
                    .ok_or_else(no_memory)?;
            }
            if !(it.backend_dev_supports_op)(backend.device, out) {
                return Ok(None);
            }
            (it.backend_tensor_set)(w, weights.as_ptr().cast(), 0, weights.len());
            (it.build_forward_expand)(graph, out);
            Ok(Some(product))
        }
    }

    fn compute(&self, backend: &Backend) -> Result<()> {
        // SAFETY: the graph is whole, and its memory is kept.
        match unsafe { (self.library.backend_graph_compute)(backend.handle, self.graph) } {
            0 => Ok(()),
            status => Err(Error::failed(format!("ggml failed with the status {status}"))),
        }
    }
}

impl Drop for Product {
    fn drop(&mut self) {
        // SAFETY: they are ours, and nothing uses them any more.
        unsafe {
            self.buffers.iter().for_each(|buffer| (self.library.backend_buffer_free)(*buffer));
            (self.library.free)(self.context);
        }
    }
}

struct Products {
    /// For each copy of the tensors.
    products: Vec<Product>,
    backend: Backend,
    detail: String,
    is_threaded: bool,
    bystanders: Bystanders,
}

impl Launch for Products {
    fn launch(&mut self, copy: usize) -> Result<()> {
        self.products[copy].compute(&self.backend)
    }

    fn rest(&mut self) {
        self.bystanders.wait(self.is_threaded);
    }

    fn caveats(&self) -> Vec<String> {
        let old =
            "this ggml was built without AVX2, which the CPU has; build it with -DGGML_NATIVE=ON";
        let old = self.backend.library.lacks_avx2().then(|| old.to_owned());
        old.into_iter().chain(self.bystanders.caveat()).collect()
    }

    fn detail(&self) -> Option<String> {
        Some(self.detail.clone())
    }
}
