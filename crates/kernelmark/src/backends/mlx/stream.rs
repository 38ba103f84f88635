//! A device's stream, with the operations on it as safe functions. Each only adds to a lazy graph.

use std::ffi::{CStr, c_int};
use std::ptr::null;

use kernelmark_core::{DType, Error, Result};

use super::ffi::{self, Api, Binary, EMPTY, Handle, Owned, Unary, checked};

pub struct Array(pub Owned);

pub struct Stream {
    pub api: &'static Api,
    pub place: Place,
    stream: Owned,
}

/// One of MLX's devices: its type, and its number among those of the type.
#[derive(Clone, Copy)]
pub struct Place(pub c_int, pub c_int);

impl Place {
    /// The GPUs, and then the CPU.
    pub fn all(api: &Api) -> Result<Vec<Self>> {
        let mut gpus = 0;
        // SAFETY: it writes one integer.
        checked(unsafe { (api.device_count)(&mut gpus, ffi::GPU) })?;
        Ok((0..gpus).map(|index| Self(ffi::GPU, index)).chain([Self(ffi::CPU, 0)]).collect())
    }

    pub fn is_cpu(self) -> bool {
        self.0 == ffi::CPU
    }

    fn device(self, api: &Api) -> Result<Owned> {
        // SAFETY: it returns a device.
        unsafe { Owned::adopt(api.device_free, (api.device_new_type)(self.0, self.1)) }
    }

    pub fn name(self, api: &Api) -> Option<String> {
        let (device, mut name) = (self.device(api).ok()?, null());
        // SAFETY: on success `name` points into `facts`, and is copied while those are live.
        unsafe {
            let facts =
                Owned::new(api.device_info_free, |to| (api.device_info_get)(to, device.handle))
                    .ok()?;
            ((api.device_info_get_string)(&mut name, facts.handle, c"device_name".as_ptr()) == 0)
                .then(|| CStr::from_ptr(name).to_string_lossy().into_owned())
        }
    }
}

fn code(dtype: DType) -> Result<c_int> {
    match dtype {
        DType::F32 => Ok(ffi::FLOAT32),
        DType::F16 => Ok(ffi::FLOAT16),
        DType::BF16 => Ok(ffi::BFLOAT16),
        other => Err(Error::unsupported(format!("the MLX backend has no {other}"))),
    }
}

fn side(len: usize) -> Result<c_int> {
    len.try_into().map_err(|_| {
        Error::unsupported(format!("MLX counts in 32 bits, and an array needs a side of {len}"))
            .with_help("use smaller sizes")
    })
}

/// The arrays as one of the library's vectors.
pub fn vector(api: &Api, arrays: &[Array]) -> Result<Owned> {
    let handles: Vec<Handle> = arrays.iter().map(|array| array.0.handle).collect();
    // SAFETY: the arrays are live, and the vector takes references of its own.
    unsafe {
        Owned::new(api.vector_array_free, |to| {
            (api.vector_array_set_data)(to, handles.as_ptr(), handles.len())
        })
    }
}

/// Calls one of the library's functions that makes an array. The library checks shapes and types.
macro_rules! make {
    ($api:expr, $function:expr $(, $argument:expr)*) => {{
        let function = $function;
        // SAFETY: every handle passed belongs to a borrowed owner, and every pointer to a slice of
        // the length that goes with it.
        unsafe { Owned::new($api.array_free, |to| function(to $(, $argument)*)) }.map(Array)
    }};
}
pub(super) use make;

impl Stream {
    pub fn open(api: &'static Api, place: Place) -> Result<Self> {
        let device = place.device(api)?;
        // SAFETY: it makes a stream.
        let stream = unsafe {
            Owned::new(api.stream_free, |to| (api.get_default_stream)(to, device.handle))
        };
        Ok(Self { api, place, stream: stream? })
    }

    /// Computes `array`, and waits for it.
    pub fn evaluate(&self, array: &Array) -> Result<()> {
        let arrays = vector(self.api, std::slice::from_ref(array))?;
        // SAFETY: the vector is live.
        checked(unsafe { (self.api.eval)(arrays.handle) })
    }

    /// Starts computing `array`.
    pub fn start(&self, array: &Array) -> Result<()> {
        let arrays = vector(self.api, std::slice::from_ref(array))?;
        // SAFETY: the vector is live.
        checked(unsafe { (self.api.async_eval)(arrays.handle) })
    }

    /// Waits for everything that was started.
    pub fn synchronize(&self) -> Result<()> {
        // SAFETY: the stream is live.
        checked(unsafe { (self.api.synchronize)(self.stream.handle) })
    }

    /// Another reference to the same array.
    pub fn share(&self, x: &Array) -> Result<Array> {
        make!(self.api, self.api.array_set, x.0.handle)
    }

    pub fn scalar(&self, value: f32) -> Result<Array> {
        make!(self.api, self.api.array_set_float32, value)
    }

    pub fn zero_words(&self, len: usize) -> Result<Array> {
        let len = side(len)?;
        make!(self.api, self.api.zeros, &len, 1, ffi::UINT32, self.stream.handle)
    }

    /// Of an array with one axis.
    pub fn slice(&self, x: &Array, start: usize, len: usize) -> Result<Array> {
        let (start, stop) = (side(start)?, side(start + len)?);
        make!(self.api, self.api.slice, x.0.handle, &start, 1, &stop, 1, &1, 1, self.stream.handle)
    }

    /// The same bytes as another type.
    pub fn view(&self, x: &Array, dtype: DType) -> Result<Array> {
        let dtype = code(dtype)?;
        make!(self.api, self.api.view, x.0.handle, dtype, self.stream.handle)
    }

    /// The same values as another type.
    pub fn convert(&self, x: &Array, dtype: DType) -> Result<Array> {
        let dtype = code(dtype)?;
        make!(self.api, self.api.astype, x.0.handle, dtype, self.stream.handle)
    }

    pub fn reshape(&self, x: &Array, shape: &[usize]) -> Result<Array> {
        let sides = shape.iter().copied().map(side).collect::<Result<Vec<_>>>()?;
        make!(
            self.api,
            self.api.reshape,
            x.0.handle,
            sides.as_ptr(),
            sides.len(),
            self.stream.handle
        )
    }

    pub fn swap_axes(&self, x: &Array, [axis, other]: [c_int; 2]) -> Result<Array> {
        make!(self.api, self.api.swapaxes, x.0.handle, axis, other, self.stream.handle)
    }

    /// Row-major in memory. MLX would otherwise leave a transpose undone.
    pub fn contiguous(&self, x: &Array) -> Result<Array> {
        make!(self.api, self.api.contiguous, x.0.handle, false, self.stream.handle)
    }

    pub fn unary(&self, pick: fn(&Api) -> Unary, x: &Array) -> Result<Array> {
        make!(self.api, pick(self.api), x.0.handle, self.stream.handle)
    }

    pub fn binary(&self, pick: fn(&Api) -> Binary, a: &Array, b: &Array) -> Result<Array> {
        make!(self.api, pick(self.api), a.0.handle, b.0.handle, self.stream.handle)
    }

    pub fn add(&self, a: &Array, b: &Array) -> Result<Array> {
        self.binary(|api| api.add, a, b)
    }

    pub fn multiply(&self, a: &Array, b: &Array) -> Result<Array> {
        self.binary(|api| api.multiply, a, b)
    }

    /// In f32, whatever the type of `x`.
    pub fn scale(&self, x: &Array, factor: f32) -> Result<Array> {
        self.multiply(x, &self.scalar(factor)?)
    }

    pub fn matmul(&self, a: &Array, b: &Array, bias: Option<&Array>) -> Result<Array> {
        let Some(bias) = bias else { return self.binary(|api| api.matmul, a, b) };
        let [bias, a, b] = [bias, a, b].map(|array| array.0.handle);
        make!(self.api, self.api.addmm, bias, a, b, 1.0, 1.0, self.stream.handle)
    }

    /// Along the last axis, with its sum in f32.
    pub fn softmax(&self, x: &Array) -> Result<Array> {
        make!(self.api, self.api.softmax_axis, x.0.handle, -1, true, self.stream.handle)
    }

    /// A layer norm if there is a `beta`, and otherwise an RMS norm.
    pub fn norm(&self, x: &Array, gamma: &Array, beta: Option<&Array>, eps: f32) -> Result<Array> {
        let (api, x, gamma, stream) = (self.api, x.0.handle, gamma.0.handle, self.stream.handle);
        match beta {
            Some(beta) => make!(api, api.fast_layer_norm, x, gamma, beta.0.handle, eps, stream),
            None => make!(api, api.fast_rms_norm, x, gamma, eps, stream),
        }
    }

    /// As here, MLX's causal mask lets the last query see every key.
    pub fn attention(&self, inputs: [&Array; 3], scale: f32, is_causal: bool) -> Result<Array> {
        let ([query, key, value], api) = (inputs.map(|array| array.0.handle), self.api);
        let (mask, stream) = (if is_causal { c"causal" } else { c"" }.as_ptr(), self.stream.handle);
        let attention = api.fast_scaled_dot_product_attention;
        make!(api, attention, query, key, value, scale, mask, EMPTY, EMPTY, false, stream)
    }
}
