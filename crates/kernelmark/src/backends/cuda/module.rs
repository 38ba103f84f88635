//! Compiled code on the card, and launches of it.

use std::ffi::{CStr, c_void};
use std::ptr::null_mut;
use std::rc::Rc;

use kernelmark_core::{Error, Result};

use super::compiler::Binary;
use super::context::{Context, Owned};
use super::ffi::driver::{Common, NOT_FOUND};
use super::ffi::{Handle, Status, output};

pub struct Module(Rc<Owned>);

impl Module {
    pub fn load(context: &Rc<Context>, binary: &Binary) -> Result<Self> {
        let unload = context.driver.calls.unload_module;
        // SAFETY: the image is the compiler's, and ends in a NUL in case it is text.
        let module = unsafe {
            Owned::new(context, "loading kernels", unload, |calls, to| {
                (calls.load_module)(to, binary.image.as_ptr().cast())
            })
        };
        Ok(Self(Rc::new(module?)))
    }

    /// The driver's own handle, which is live as long as this is.
    #[cfg(feature = "files")]
    pub fn handle(&self) -> Handle {
        self.0.handle
    }

    /// The kernel with this symbol, if there is one. `name` stands for it in errors.
    pub fn find(&self, symbol: &CStr, name: &str) -> Result<Option<Function>> {
        let Owned { context, handle, .. } = self.0.as_ref();
        context.enter()?;
        // SAFETY: the module is live, and it writes one handle.
        let found = output(null_mut(), |to| unsafe {
            (context.driver.calls.function)(to, *handle, symbol.as_ptr())
        });
        match found {
            Ok(handle) => {
                let doing = format!("launching {name}").into();
                Ok(Some(Function { module: Rc::clone(&self.0), handle, doing }))
            }
            Err(NOT_FOUND) => Ok(None),
            Err(status) => Err(context.driver.error(&format!("loading {name}"), status)),
        }
    }

    pub fn function(&self, symbol: &CStr, name: &str) -> Result<Function> {
        self.find(symbol, name)?.ok_or_else(|| Error::failed(format!("{name} was not compiled")))
    }
}

#[derive(Clone)]
pub struct Function {
    module: Rc<Owned>,
    handle: Handle,
    doing: Rc<str>,
}

/// A line of blocks, each a rectangle of threads.
#[derive(Clone, Copy, Debug)]
pub struct Grid {
    pub blocks: usize,
    pub block: [usize; 2],
}

/// Any launch's geometry.
#[derive(Clone, Copy, Debug)]
pub struct Shape {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub shared_bytes: u32,
}

impl Function {
    /// The driver's own handle, which is live as long as this is.
    pub fn handle(&self) -> Handle {
        self.handle
    }

    /// Each argument lies in the low bytes of its word.
    ///
    /// # Safety
    /// The arguments are those that the kernel takes, and with this grid it touches only memory
    /// that outlives every launch of the result.
    pub unsafe fn bind(&self, grid: Grid, arguments: Vec<u64>) -> Result<Call> {
        let Grid { blocks, block: [x, y] } = grid;
        let most_threads = self.module.context.driver.vendor.facts().most_threads;
        let most = (most_threads / (x * y) as u64).min(i32::MAX as u64);
        if blocks as u64 > most {
            let message = format!("{}: {blocks} blocks are past the limit of {most}", self.doing);
            return Err(Error::unsupported(message).with_help("use smaller sizes"));
        }
        let shape =
            Shape { grid: [blocks as u32, 1, 1], block: [x as u32, y as u32, 1], shared_bytes: 0 };
        let starts = 0..arguments.len();
        // SAFETY: the caller vouches for the arguments.
        Ok(unsafe { self.bind_shape(shape, arguments, starts) })
    }

    /// Each argument begins at one of the `starts` among the `words`.
    ///
    /// # Safety
    /// As for [`bind`](Self::bind).
    pub unsafe fn bind_shape(
        &self,
        shape: Shape,
        words: Vec<u64>,
        starts: impl IntoIterator<Item = usize>,
    ) -> Call {
        let pointers = starts.into_iter().map(|start| words[start..].as_ptr().cast_mut().cast());
        Call { function: self.clone(), shape, pointers: pointers.collect(), _words: words }
    }
}

/// A launch with nothing left to work out.
pub struct Call {
    function: Function,
    shape: Shape,
    pointers: Vec<*mut c_void>,
    _words: Vec<u64>,
}

impl Call {
    pub fn launch(&self) -> Result<()> {
        let Shape { grid: [across, down, deep], block: [x, y, z], shared_bytes } = self.shape;
        let stream = self.function.module.context.stream;
        // SAFETY: `bind`'s caller vouched for the arguments, which the driver only reads.
        self.launch_by(|calls, kernel, arguments| unsafe {
            (calls.launch)(
                kernel,
                across,
                down,
                deep,
                x,
                y,
                z,
                shared_bytes,
                stream,
                arguments,
                null_mut(),
            )
        })
    }

    /// Has `launch` queue it, given the kernel's handle and its arguments.
    pub fn launch_by(
        &self,
        launch: impl FnOnce(&Common, Handle, *mut *mut c_void) -> Status,
    ) -> Result<()> {
        let Function { module, handle, doing } = &self.function;
        module
            .context
            .call(doing, |calls| launch(calls, *handle, self.pointers.as_ptr().cast_mut()))?;
        module.context.count_launches(1);
        Ok(())
    }
}
