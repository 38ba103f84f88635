//! Launching by bare Objective-C messages, whose objects are left to an autorelease pool.

use std::mem::transmute;
use std::rc::Rc;

use kernelmark_core::launcher::Submitter;
use kernelmark_core::{Error, Result};
use objc2::ffi::objc_msgSend;
use objc2::rc::{Retained, autoreleasepool};
use objc2::runtime::{AnyClass, AnyObject, Imp, Sel};
use objc2::{Message, sel};
use objc2_metal::{MTLCommandBuffer, MTLCommandEncoder, MTLCommandQueue, MTLSize};

use super::Object;
use super::dispatch::{Argument, Dispatch};
use super::queue::{Newest, Queue};

type Id = *mut AnyObject;

fn id<T: Message>(object: &Retained<T>) -> Id {
    Retained::as_ptr(object).cast_mut().cast()
}

/// # Safety
/// `object` is live.
unsafe fn class_of(object: Id) -> &'static AnyClass {
    // SAFETY: the caller vouches for it.
    unsafe { &*object }.class()
}

/// A selector, and the function to call with it: the method itself, or the runtime's dispatcher.
#[derive(Clone, Copy)]
struct Method(Sel, Imp);

/// Calls a method, whose arguments must be given their types in Objective-C.
macro_rules! send {
    ($object:expr, $method:expr $(, $argument:expr => $type:ty)* $(; $result:ty)?) => {
        transmute::<Imp, unsafe extern "C-unwind" fn(Id, Sel $(, $type)*) $(-> $result)?>($method.1)(
            $object, $method.0 $(, $argument)*
        )
    };
}

/// The queue, a command buffer and an encoder: whose method each one is.
const QUEUE: usize = 0;
const BUFFER: usize = 1;
const ENCODER: usize = 2;

struct Methods {
    begin: Method,
    encoder: Method,
    commit: Method,
    wait: Method,
    set_pipeline: Method,
    set_buffer: Method,
    set_bytes: Method,
    dispatch: Method,
    end: Method,
}

impl Methods {
    fn find(begin: Sel, find: impl Fn(usize, Sel) -> Option<Imp>) -> Option<Self> {
        let method = |owner, selector| Some(Method(selector, find(owner, selector)?));
        Some(Self {
            begin: method(QUEUE, begin)?,
            encoder: method(BUFFER, sel!(computeCommandEncoder))?,
            commit: method(BUFFER, sel!(commit))?,
            wait: method(BUFFER, sel!(waitUntilCompleted))?,
            set_pipeline: method(ENCODER, sel!(setComputePipelineState:))?,
            set_buffer: method(ENCODER, sel!(setBuffer:offset:atIndex:))?,
            set_bytes: method(ENCODER, sel!(setBytes:length:atIndex:))?,
            dispatch: method(ENCODER, sel!(dispatchThreadgroups:threadsPerThreadgroup:))?,
            end: method(ENCODER, sel!(endEncoding))?,
        })
    }
}

/// Each recording has a pool of its own, from which only the command buffer is retained. A pool that
/// stayed open between calls could be drained by the caller, since pools nest.
pub struct Messages<'a> {
    queue: &'a Queue,
    dispatch: Dispatch,
    methods: Methods,
    /// The classes that the methods were found in, which are the only ones that they are right for.
    classes: Option<[&'static AnyClass; 3]>,
    recorded: Option<Object<dyn MTLCommandBuffer>>,
    newest: Rc<Newest>,
}

impl<'a> Messages<'a> {
    /// Each message is looked up as it is sent.
    pub fn sent(queue: &'a Queue, dispatch: Dispatch) -> Result<Self> {
        let methods = Methods::find(sel!(commandBuffer), |_, _| Some(objc_msgSend));
        Self::new(queue, dispatch, methods, None)
    }

    /// Each is looked up now, and the command buffers retain nothing.
    pub fn resolved(queue: &'a Queue, dispatch: Dispatch) -> Result<Self> {
        let classes = autoreleasepool(|_| {
            let buffer = queue.raw.commandBufferWithUnretainedReferences()?;
            let encoder = buffer.computeCommandEncoder()?;
            encoder.endEncoding();
            // SAFETY: all three are retained.
            Some(
                [id(&queue.raw), id(&buffer), id(&encoder)]
                    .map(|object| unsafe { class_of(object) }),
            )
        });
        let methods =
            Methods::find(sel!(commandBufferWithUnretainedReferences), |owner, selector| {
                Some(classes?[owner].instance_method(selector)?.implementation())
            });
        Self::new(queue, dispatch, methods, classes)
    }

    fn new(
        queue: &'a Queue,
        dispatch: Dispatch,
        methods: Option<Methods>,
        classes: Option<[&'static AnyClass; 3]>,
    ) -> Result<Self> {
        let (methods, newest) = (methods.ok_or_else(unresolved)?, queue.register_submitter());
        Ok(Self { queue, dispatch, methods, classes, recorded: None, newest })
    }

    /// # Safety
    /// `object` is live or null.
    unsafe fn accept(&self, owner: usize, object: Id) -> Result<Id> {
        if object.is_null() {
            return Err(Error::failed("Metal gave no command buffer to record in"));
        }
        // SAFETY: the caller vouches for it.
        let is_known = self.classes.is_none_or(|known| known[owner] == unsafe { class_of(object) });
        is_known.then_some(object).ok_or_else(unresolved)
    }

    fn wait_for(&self, buffer: Option<Object<dyn MTLCommandBuffer>>) {
        if let Some(buffer) = buffer {
            // SAFETY: it is a committed command buffer, and is retained.
            unsafe { send!(id(&buffer), self.methods.wait) };
        }
    }
}

fn unresolved() -> Error {
    Error::unsupported("the methods of this driver's objects cannot be resolved in advance")
        .with_help("turn off Metal's validation and capture layers")
}

impl Submitter for Messages<'_> {
    fn record(&mut self, launches: u64) -> Result<()> {
        let (methods, Dispatch { pipeline, arguments, grid, block, .. }) =
            (&self.methods, &self.dispatch);
        // SAFETY: each method is called on an object of its class, with the types that Metal's
        // headers give it. `dispatch` was checked when it was bound, and outlives the wait.
        let recorded = autoreleasepool(|_| unsafe {
            let buffer = self.accept(BUFFER, send!(id(&self.queue.raw), methods.begin; Id))?;
            let encoder = self.accept(ENCODER, send!(buffer, methods.encoder; Id))?;
            for _ in 0..launches {
                send!(encoder, methods.set_pipeline, id(pipeline) => Id);
                for (index, argument) in arguments.iter().enumerate() {
                    match argument {
                        Argument::Buffer(buffer, offset) => send!(
                            encoder, methods.set_buffer,
                            id(buffer) => Id, *offset => usize, index => usize
                        ),
                        Argument::Inline(bytes) => send!(
                            encoder, methods.set_bytes,
                            bytes.as_ptr() => *const u8, bytes.len() => usize, index => usize
                        ),
                    }
                }
                send!(encoder, methods.dispatch, *grid => MTLSize, *block => MTLSize);
            }
            send!(encoder, methods.end);
            let retained: Option<Object<dyn MTLCommandBuffer>> = Retained::retain(buffer.cast());
            Ok::<_, Error>(retained)
        });
        self.recorded = recorded?;
        Ok(())
    }

    fn submit(&mut self) -> Result<()> {
        if let Some(buffer) = self.recorded.take() {
            // SAFETY: it has ended, and is committed only this once.
            unsafe { send!(id(&buffer), self.methods.commit) };
            self.newest.replace(Some(buffer));
        }
        Ok(())
    }

    /// Every launch writes the same buffer, so the newest is the last to end.
    fn wait(&mut self) -> Result<()> {
        self.wait_for(self.newest.take());
        Ok(())
    }

    fn dispatch_ahead(&mut self) -> Result<()> {
        let last = self.newest.borrow().clone();
        self.dispatch(1)?;
        self.wait_for(last);
        Ok(())
    }
}

impl Drop for Messages<'_> {
    fn drop(&mut self) {
        _ = self.wait();
    }
}
