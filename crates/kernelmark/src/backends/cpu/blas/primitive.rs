//! oneDNN's matrix product as a *primitive*, which is what PyTorch calls. Unlike its `sgemm`, that takes
//! 16-bit types, and weights that were reordered beforehand. The declarations follow `dnnl.h`.

use std::ffi::{c_int, c_uint, c_void};
use std::ptr::null_mut;

use kernelmark_core::device::Binding;
use kernelmark_core::graph::{MatMulDims, Plan, Slot, Step};
use kernelmark_core::{DType, Error, Precision, Problem, Result, Role};

use super::library::Library;
use crate::backends::cpu::buffer::HostBuffer;

/// Any of its opaque objects.
type Handle = *mut c_void;
type Status = c_int;

const UNIMPLEMENTED: Status = 3;
const ENGINE_CPU: c_int = 1;
const STREAM_IN_ORDER: c_uint = 1;
const FORMAT_ANY: c_int = 1;
const QUERY_WEIGHTS: c_int = 131;
const MEMORY_ALLOCATE: *mut c_void = std::ptr::without_provenance_mut(usize::MAX);
const ARG_SRC: c_int = 1;
const ARG_DST: c_int = 17;
const ARG_WEIGHTS: c_int = 33;

#[repr(C)]
struct Argument(c_int, Handle);

/// Calls `dnnl_$name`, whose parameters have these types, and turns its status into a result.
macro_rules! call {
    ($library:expr, $name:literal($($argument:expr => $parameter:ty),+)) => {{
        let name = concat!("dnnl_", $name);
        let function: unsafe extern "C" fn($($parameter),+) -> Status = $library.function(name)?;
        succeeded(name, function($($argument),+))
    }};
}

/// Calls `dnnl_$name` to make an object, which is destroyed with `$product`.
macro_rules! make {
    ($product:expr, $kind:literal, $name:literal($($argument:expr => $parameter:ty),+)) => {{
        let (mut made, destroy) =
            (null_mut(), $product.library.function(concat!("dnnl_", $kind, "_destroy"))?);
        call!($product.library, $name(&mut made => *mut Handle, $($argument => $parameter),+))?;
        $product.owned.push((made, destroy));
        made
    }};
}

fn succeeded(name: &str, status: Status) -> Result<()> {
    match status {
        0 => Ok(()),
        UNIMPLEMENTED => {
            Err(Error::unsupported("oneDNN has no product in these types for this CPU")
                .with_help("on x86 it needs AVX-512 for bf16, and AVX-512 FP16 for f16"))
        }
        _ => Err(Error::failed(format!("{name} returned status {status}"))),
    }
}

fn data_type(dtype: DType) -> Result<c_int> {
    match dtype {
        DType::F16 => Ok(1),
        DType::BF16 => Ok(2),
        DType::F32 => Ok(3),
        _ => Err(Error::unsupported(format!("onednn takes f32, bf16 and f16, not {dtype}"))),
    }
}

/// A problem that is one product, by the positions of its tensors.
#[derive(Clone, Copy)]
pub(super) struct Shape {
    dims: MatMulDims,
    tensors: [usize; 3],
    types: [DType; 3],
    has_fixed_weights: bool,
}

impl Shape {
    /// `None` for any other problem, and for one that `sgemm` can run as well.
    pub fn of(problem: &Problem) -> Option<Self> {
        use Slot::Tensor;
        let [Step::MatMul { dims, a: Tensor(a), b: Tensor(b), out: Tensor(out), .. }] =
            Plan::unfused(problem.graph()?).steps[..]
        else {
            return None;
        };
        let (specs, tensors) = (problem.tensors(), [a, b, out]);
        let (types, has_fixed_weights) =
            (tensors.map(|tensor| specs[tensor].dtype), specs[b].role == Role::Parameter);
        // `tuned` packs the f32 weights of `linear` beforehand, and no others.
        let needs_primitive = types != [DType::F32; 3] || (has_fixed_weights && dims.transpose_b);
        needs_primitive.then_some(Self { dims, tensors, types, has_fixed_weights })
    }

    /// The activations are rounded to the type of the weights.
    pub fn precision(&self) -> Option<Precision> {
        match self.types {
            [x, w, _] if x == w => None,
            [_, DType::F16, _] => Some(Precision::F16),
            [_, DType::BF16, _] => Some(Precision::Bf16),
            _ => None,
        }
    }
}

/// Some memory, and its descriptor.
#[derive(Clone, Copy)]
struct Memory {
    handle: Handle,
    layout: Handle,
}

type Destroy = unsafe extern "C" fn(Handle) -> Status;
type Execute = unsafe extern "C" fn(Handle, Handle, c_int, *const Argument) -> Status;

/// The product on one copy of the tensors, with any conversions before and after it.
pub(super) struct Product {
    library: Library,
    engine: Handle,
    stream: Handle,
    execute: Execute,
    wait: unsafe extern "C" fn(Handle) -> Status,
    steps: Vec<(Handle, Vec<Argument>)>,
    owned: Vec<(Handle, Destroy)>,
    tensors: Vec<Binding>,
}

impl Product {
    /// The library's thread count must be set already, since a primitive is planned for it.
    ///
    /// # Safety
    /// `tensors` are valid bindings of the problem that has this shape.
    pub unsafe fn new(library: &Library, shape: &Shape, tensors: &[Binding]) -> Result<Self> {
        // SAFETY: the types are those of the header, and the caller vouches for the tensors.
        unsafe {
            let mut product = Self {
                library: library.clone(),
                engine: null_mut(),
                stream: null_mut(),
                execute: library.function("dnnl_primitive_execute")?,
                wait: library.function("dnnl_stream_wait")?,
                steps: Vec::new(),
                owned: Vec::new(),
                tensors: tensors.to_vec(),
            };
            product.engine =
                make!(product, "engine", "engine_create"(ENGINE_CPU => c_int, 0 => usize));
            product.stream = make!(product, "stream",
                "stream_create"(product.engine => Handle, STREAM_IN_ORDER => c_uint));
            product.plan(shape)?;
            Ok(product)
        }
    }

    /// # Safety
    /// As [`Product::new`].
    unsafe fn plan(&mut self, shape: &Shape) -> Result<()> {
        let (MatMulDims { batch, m, n, k, transpose_a, transpose_b, .. }, types) =
            (shape.dims, shape.types);
        let sides = [[m, k], [k, n], [m, n]];
        let mut bound = |operand: usize, is_transposed: bool| {
            let address = HostBuffer::address(&self.tensors[shape.tensors[operand]])
                .ok_or_else(|| Error::unsupported("onednn runs on the CPU only"))?;
            let layout = self.dense(batch, sides[operand], is_transposed, types[operand])?;
            // SAFETY: the tensor has this layout, and is kept for as long as `self`.
            unsafe { self.memory(layout, address.cast()) }
        };
        let [a, b, out] = [bound(0, transpose_a)?, bound(1, transpose_b)?, bound(2, false)?];
        let mut in_working_type = |operand: usize| {
            let layout = self.dense(batch, sides[operand], false, types[1])?;
            // SAFETY: the library allocates it.
            unsafe { self.memory(layout, MEMORY_ALLOCATE) }
        };
        let source = if types[0] == types[1] { a } else { in_working_type(0)? };
        let is_written_directly = [types[1], DType::F32].contains(&types[2]);
        let result = if is_written_directly { out } else { in_working_type(2)? };
        // SAFETY: the types are those of the header, and every handle is one that it made.
        unsafe {
            let mut weights = b;
            if shape.has_fixed_weights {
                let (rank, dims) = leading(batch, [batch, k, n]);
                weights.layout = make!(self, "memory_desc", "memory_desc_create_with_tag"(
                    rank => c_int, dims.as_ptr() => *const i64,
                    data_type(types[1])? => c_int, FORMAT_ANY => c_int));
            }
            let plan = make!(self, "primitive_desc", "matmul_primitive_desc_create"(
                self.engine => Handle, source.layout => Handle, weights.layout => Handle,
                null_mut() => Handle, result.layout => Handle, null_mut() => Handle));
            if shape.has_fixed_weights {
                let query: unsafe extern "C" fn(Handle, c_int, c_int) -> Handle =
                    self.library.function("dnnl_primitive_desc_query_md")?;
                weights = self.memory(query(plan, QUERY_WEIGHTS, 0), MEMORY_ALLOCATE)?;
                self.add_conversion(b, weights)?;
                self.run()?;
                self.steps.clear();
            }
            self.add_conversion(a, source)?;
            self.add_step(plan, &[(ARG_SRC, source), (ARG_WEIGHTS, weights), (ARG_DST, result)])?;
            self.add_conversion(result, out)
        }
    }

    fn dense(
        &mut self,
        batch: usize,
        [rows, cols]: [usize; 2],
        is_transposed: bool,
        dtype: DType,
    ) -> Result<Handle> {
        let [down, across] = if is_transposed { [1, rows] } else { [cols, 1] };
        let ((rank, dims), (_, strides)) =
            (leading(batch, [batch, rows, cols]), leading(batch, [rows * cols, down, across]));
        // SAFETY: the types are those of the header, whose arrays have twelve entries.
        unsafe {
            Ok(make!(self, "memory_desc", "memory_desc_create_with_strides"(
                rank => c_int, dims.as_ptr() => *const i64,
                data_type(dtype)? => c_int, strides.as_ptr() => *const i64)))
        }
    }

    /// # Safety
    /// `address` holds memory in this layout for as long as `self`, or asks the library to allocate.
    unsafe fn memory(&mut self, layout: Handle, address: *mut c_void) -> Result<Memory> {
        // SAFETY: the types are those of the header, and the caller vouches for the address.
        let handle = unsafe {
            make!(self, "memory",
                "memory_create"(layout => Handle, self.engine => Handle, address => *mut c_void))
        };
        Ok(Memory { handle, layout })
    }

    /// It adds nothing if the two are the same memory.
    fn add_conversion(&mut self, from: Memory, to: Memory) -> Result<()> {
        if from.handle == to.handle {
            return Ok(());
        }
        // SAFETY: the types are those of the header, and every handle is one that it made.
        let plan = unsafe {
            make!(self, "primitive_desc", "reorder_primitive_desc_create"(
                from.layout => Handle, self.engine => Handle,
                to.layout => Handle, self.engine => Handle, null_mut() => Handle))
        };
        self.add_step(plan, &[(ARG_SRC, from), (ARG_DST, to)])
    }

    fn add_step(&mut self, plan: Handle, arguments: &[(c_int, Memory)]) -> Result<()> {
        // SAFETY: the types are those of the header, and `plan` is one that it made.
        let primitive = unsafe { make!(self, "primitive", "primitive_create"(plan => Handle)) };
        let arguments = arguments.iter().map(|(role, memory)| Argument(*role, memory.handle));
        self.steps.push((primitive, arguments.collect()));
        Ok(())
    }

    pub fn run(&self) -> Result<()> {
        // SAFETY: each step has the arguments that it was planned for, and their memory is kept.
        unsafe {
            for (primitive, arguments) in &self.steps {
                let count = arguments.len() as c_int;
                let status = (self.execute)(*primitive, self.stream, count, arguments.as_ptr());
                succeeded("dnnl_primitive_execute", status)?;
            }
            succeeded("dnnl_stream_wait", (self.wait)(self.stream))
        }
    }
}

/// The rank, and an array as the library takes it. A batch of one is left out, as PyTorch leaves it.
fn leading(batch: usize, values: [usize; 3]) -> (c_int, [i64; 12]) {
    let values = &values[usize::from(batch == 1)..];
    (values.len() as c_int, std::array::from_fn(|at| values.get(at).map_or(0, |it| *it as i64)))
}

impl Drop for Product {
    fn drop(&mut self) {
        for (object, destroy) in self.owned.iter().rev() {
            // SAFETY: it is ours, and whatever was made from it is gone.
            unsafe { destroy(*object) };
        }
    }
}
