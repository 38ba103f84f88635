//! A function of arrays under `mlx::compile`, which fuses its elementwise operations.

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::rc::Rc;

use kernelmark_core::{Error, Result};

use super::ffi::{Api, Handle, Owned};
use super::stream::{Array, make, vector};

type Function = dyn Fn(&[Array]) -> Result<Array>;

struct Payload {
    api: &'static Api,
    function: Box<Function>,
    /// The library passes on only that the function failed.
    failure: Cell<Option<Error>>,
}

pub struct Compiled {
    closure: Owned,
    payload: Rc<Payload>,
}

/// # Safety
/// `payload` is a live [`Payload`], `inputs` a vector of arrays and `outputs` a place for one.
unsafe extern "C" fn trace(outputs: *mut Handle, inputs: Handle, payload: *mut c_void) -> c_int {
    // SAFETY: the caller vouches for all three.
    let (Payload { api, function, failure }, count) = unsafe {
        let payload = &*payload.cast::<Payload>();
        (payload, (payload.api.vector_array_size)(inputs))
    };
    let inputs: Result<Vec<Array>> =
        (0..count).map(|index| make!(api, api.vector_array_get, inputs, index)).collect();
    match inputs.and_then(|inputs| function(&inputs)) {
        // SAFETY: as above, and the vector takes a reference of its own.
        Ok(out) => unsafe { (api.vector_array_set_data)(outputs, &out.0.handle, 1) },
        Err(error) => {
            failure.set(Some(error));
            1
        }
    }
}

/// # Safety
/// `payload` came from `Rc::into_raw`, and is not used again.
unsafe extern "C" fn release(payload: *mut c_void) {
    // SAFETY: the caller vouches for it.
    drop(unsafe { Rc::from_raw(payload.cast_const().cast::<Payload>()) });
}

impl Compiled {
    /// MLX calls `function` once, on stand-ins, when the result is first applied.
    pub fn new(
        api: &'static Api,
        function: impl Fn(&[Array]) -> Result<Array> + 'static,
    ) -> Result<Self> {
        let payload =
            Rc::new(Payload { api, function: Box::new(function), failure: Cell::new(None) });
        let lent = Rc::into_raw(Rc::clone(&payload)).cast_mut().cast();
        // SAFETY: both calls make closures. The library keeps its reference to the payload until
        // the last copy of the first goes, which is on this thread, when `closure` is freed.
        let closure = unsafe {
            let plain = (api.closure_new_func_payload)(trace, lent, Some(release));
            let plain = Owned::adopt(api.closure_free, plain)?;
            Owned::new(api.closure_free, |to| (api.compile)(to, plain.handle, false))?
        };
        Ok(Self { closure, payload })
    }

    pub fn apply(&self, inputs: &[Array]) -> Result<Array> {
        let api = self.payload.api;
        let inputs = vector(api, inputs)?;
        // SAFETY: the closure and the inputs are live, and it makes a vector.
        let outputs = unsafe {
            Owned::new(api.vector_array_free, |to| {
                (api.closure_apply)(to, self.closure.handle, inputs.handle)
            })
        };
        let outputs = outputs.map_err(|error| self.payload.failure.take().unwrap_or(error))?;
        make!(api, api.vector_array_get, outputs.handle, 0)
    }
}

#[cfg(test)]
mod tests {
    use std::rc::Rc;

    use kernelmark_core::ErrorKind;

    use super::{Api, Compiled};
    use crate::backends::mlx::stream::{Place, Stream};

    /// With the library's own handler, each of these would end the process.
    #[test]
    fn the_librarys_errors_are_returned_even_from_inside_a_compiled_function() {
        let api = match Api::get() {
            Ok(api) => api,
            Err(error) => return test_support::skip("mlx", error.message()),
        };
        let stream = Rc::new(Stream::open(api, Place::all(api).unwrap()[0]).unwrap());
        let six = [stream.zero_words(6).unwrap()];
        let inner = Rc::clone(&stream);
        let compiled = Compiled::new(api, move |inputs| inner.reshape(&inputs[0], &[7])).unwrap();
        for outcome in [stream.reshape(&six[0], &[7]), compiled.apply(&six)] {
            let error = outcome.err().unwrap();
            assert_eq!(error.kind(), ErrorKind::Failed);
            assert!(error.message().ends_with("of size 6 into shape (7)."), "{error}");
        }
        assert_eq!(stream.evaluate(&stream.reshape(&six[0], &[2, 3]).unwrap()), Ok(()));
        drop(compiled);
        assert_eq!(Rc::strong_count(&stream), 1);
    }
}
