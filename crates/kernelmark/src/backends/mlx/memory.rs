//! Buffers in MLX's own memory, and the calls that wait to be evaluated.
//!
//! MLX's arrays are values: an operation makes a new one, and writes to none. So a tensor is read
//! through a view of its buffer, and a result is copied into its buffer only when somebody looks.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::{Duration, Instant};

use kernelmark_core::device::{Binding, Buffer};
use kernelmark_core::{DType, Error, Result};

use super::ffi::checked;
use super::stream::{Array, Stream};
use crate::backends::support::ensure_holds;

/// Lazy graphs take host memory, so a longer batch is evaluated in parts.
const MOST_PENDING: usize = 1024;

pub struct Queue {
    pub stream: Stream,
    pending: RefCell<Vec<Array>>,
    /// The time spent evaluating so far.
    pub evaluating: Cell<Duration>,
}

impl Queue {
    pub fn new(stream: Stream) -> Self {
        Self { stream, pending: RefCell::default(), evaluating: Cell::default() }
    }

    pub fn push(&self, result: Array) -> Result<()> {
        self.pending.borrow_mut().push(result);
        let is_full = self.pending.borrow().len() == MOST_PENDING;
        if is_full { self.finish() } else { Ok(()) }
    }

    /// Evaluates every call, and waits for the last.
    pub fn finish(&self) -> Result<()> {
        let mut pending = self.pending.take();
        let Some(last) = pending.pop() else { return Ok(()) };
        let start = Instant::now();
        // Each is let go once started, so that its memory can serve a later call.
        pending.into_iter().try_for_each(|result| self.stream.start(&result))?;
        // One stream runs its work in order.
        self.stream.evaluate(&last)?;
        self.evaluating.set(self.evaluating.get() + start.elapsed());
        Ok(())
    }

    /// Evaluates a row-major array, and gives its bytes, which last as long as it does.
    fn bytes_of(&self, array: &Array) -> Result<*mut [u8]> {
        self.stream.evaluate(array)?;
        let (api, handle) = (self.stream.api, array.0.handle);
        // SAFETY: the array is live and has its data.
        let (start, len) = unsafe { ((api.array_data_uint8)(handle), (api.array_nbytes)(handle)) };
        checked(start.is_null().into())?;
        Ok(std::ptr::slice_from_raw_parts_mut(start.cast_mut(), len))
    }
}

pub struct MlxBuffer {
    queue: Rc<Queue>,
    words: Array,
    /// Those of `words`. The host may write them, as NumPy's views of an array do.
    bytes: *mut [u8],
    /// By offset: results that are newer than the bytes there.
    results: RefCell<Vec<(usize, Array)>>,
}

impl MlxBuffer {
    pub fn new(queue: &Rc<Queue>, size: usize) -> Result<Self> {
        let words = queue.stream.contiguous(&queue.stream.zero_words(size.div_ceil(4).max(1))?)?;
        let bytes = queue.bytes_of(&words)?;
        Ok(Self { queue: Rc::clone(queue), words, bytes, results: RefCell::default() })
    }

    fn at(&self, offset: usize, len: usize) -> Result<*mut u8> {
        ensure_holds(self.bytes.len(), offset, len)?;
        Ok(self.bytes.cast::<u8>().wrapping_add(offset))
    }

    /// Brings the bytes up to date, with nothing left running that reads them.
    fn settle(&self) -> Result<()> {
        self.queue.finish()?;
        // The queue knows neither a probe's work, nor what a batch started before it failed.
        self.queue.stream.synchronize()?;
        self.results.take().iter().try_for_each(|(offset, result)| {
            let from = self.queue.bytes_of(result)?;
            // SAFETY: both ranges are live. They are the same one if the result is a view.
            unsafe { std::ptr::copy(from.cast(), self.at(*offset, from.len())?, from.len()) };
            Ok(())
        })
    }
}

impl Buffer for MlxBuffer {
    fn write(&self, offset: usize, bytes: &[u8]) -> Result<()> {
        self.settle()?;
        // SAFETY: the range is checked, and MLX is idle.
        unsafe { self.at(offset, bytes.len())?.copy_from(bytes.as_ptr(), bytes.len()) };
        Ok(())
    }

    fn read(&self, offset: usize, bytes: &mut [u8]) -> Result<()> {
        self.settle()?;
        // SAFETY: as for `write`.
        unsafe { self.at(offset, bytes.len())?.copy_to(bytes.as_mut_ptr(), bytes.len()) };
        Ok(())
    }
}

/// One tensor in a buffer.
pub struct Tensor {
    buffer: Rc<MlxBuffer>,
    offset: usize,
    view: Array,
}

impl Tensor {
    /// The first `len` elements of a binding, along one axis.
    pub fn new(queue: &Rc<Queue>, binding: &Binding, dtype: DType, len: usize) -> Result<Self> {
        let buffer = (Rc::clone(&binding.buffer) as Rc<dyn Any>).downcast::<MlxBuffer>().ok();
        let buffer = (buffer.filter(|buffer| Rc::ptr_eq(&buffer.queue, queue)))
            .ok_or_else(|| Error::unsupported("the tensors are on another device"))?;
        let (stream, offset, size) = (&queue.stream, binding.offset, len * dtype.size());
        let start = buffer.at(offset, size)?;
        let words = stream.slice(&buffer.words, offset / 4, size.div_ceil(4))?;
        let view = stream.slice(&stream.view(&words, dtype)?, 0, len)?;
        if queue.bytes_of(&view)?.cast() != start {
            return Err(Error::unsupported("this MLX copies an array to make a view of it")
                .with_help("use the version that scripts/install-mlx builds"));
        }
        Ok(Self { buffer, offset, view })
    }

    /// What its buffer holds, whatever results wait to be copied there.
    pub fn stored(&self) -> Result<Array> {
        self.buffer.queue.stream.share(&self.view)
    }

    /// What it will hold once every call so far has run.
    pub fn value(&self) -> Result<Array> {
        let results = self.buffer.results.borrow();
        let newest = results.iter().find(|result| result.0 == self.offset);
        self.buffer.queue.stream.share(newest.map_or(&self.view, |result| &result.1))
    }

    /// `result` is row-major, with the tensor's type and shape.
    pub fn set(&self, result: &Array) -> Result<()> {
        let mut results = self.buffer.results.borrow_mut();
        results.retain(|result| result.0 != self.offset);
        results.push((self.offset, self.buffer.queue.stream.share(result)?));
        Ok(())
    }
}
