//! One card's context, and the stream that all the work goes to.

use std::cell::Cell;
use std::ffi::c_int;
use std::ptr::null_mut;
use std::rc::Rc;
use std::sync::atomic::{AtomicU32, Ordering};

use kernelmark_core::Result;

use super::driver::{Card, Driver};
use super::ffi::driver::{Common, NON_BLOCKING};
use super::ffi::{Handle, Status, output};
use super::vendor::Current;

/// A driver's queue holds about a thousand launches, and the host blocks when it is full.
const MOST_HELD_LAUNCHES: u64 = 256;

pub struct Context {
    pub driver: &'static Driver,
    pub card: Card,
    pub stream: Handle,
    current: Current,
    /// For a user's stream: what the thread was tied to before.
    borrowed_from: Option<Current>,
    /// While the stream is held: the flag that releases it.
    gate: Cell<Option<*const AtomicU32>>,
    launches: Cell<u64>,
    waited_while_held: Cell<bool>,
}

impl Context {
    pub fn open(driver: &'static Driver, device: c_int) -> Result<Rc<Self>> {
        let card = driver.card(device)?;
        let opening = |status| driver.error("opening the card", status);
        let current = driver.dialect.retain(device).map_err(opening)?;
        let mut context = Self::new(driver, card, null_mut(), current, None);
        // SAFETY: it writes one handle.
        context.stream = context.get("making a stream", null_mut(), |calls, to| unsafe {
            (calls.create_stream)(to, NON_BLOCKING)
        })?;
        Ok(Rc::new(context))
    }

    /// # Safety
    /// `stream` is one of this driver's, or null, and outlives the result.
    pub unsafe fn of_stream(driver: &'static Driver, stream: Handle) -> Result<Rc<Self>> {
        let finding = |status| {
            driver.error("finding the stream's context", status).with_help(
                "pass a live stream; the null stream needs a current context on this thread",
            )
        };
        let before = driver.dialect.current().map_err(finding)?;
        // SAFETY: the caller vouches for the stream.
        let current = unsafe { driver.dialect.enter_owner(stream) }.map_err(finding)?;
        Ok(Rc::new(Self::new(driver, driver.card(current.device)?, stream, current, Some(before))))
    }

    fn new(
        driver: &'static Driver,
        card: Card,
        stream: Handle,
        current: Current,
        borrowed_from: Option<Current>,
    ) -> Self {
        let (gate, launches, waited_while_held) = Default::default();
        Self { driver, card, stream, current, borrowed_from, gate, launches, waited_while_held }
    }

    /// Ties this thread to the card. Another card may have been in use since the last call.
    pub fn enter(&self) -> Result<()> {
        // SAFETY: the context is retained, or kept alive by the user's stream.
        unsafe { self.driver.dialect.enter(self.current) }
            .map_err(|status| self.driver.error("choosing the card", status))
    }

    pub fn call(&self, doing: &str, call: impl FnOnce(&Common) -> Status) -> Result<()> {
        self.get(doing, (), |calls, _| call(calls))
    }

    /// The value that a call writes over `empty`.
    pub fn get<T>(
        &self,
        doing: &str,
        empty: T,
        call: impl FnOnce(&Common, *mut T) -> Status,
    ) -> Result<T> {
        self.enter()?;
        output(empty, |to| call(&self.driver.calls, to))
            .map_err(|status| self.driver.error(doing, status))
    }

    /// Waits for this stream alone.
    pub fn wait(&self) -> Result<()> {
        self.expect_wait();
        // SAFETY: the stream lives as long as `self`.
        self.call("waiting for the GPU", |calls| unsafe { (calls.wait_for_stream)(self.stream) })
    }

    /// Waits for every stream.
    pub fn synchronize(&self) -> Result<()> {
        self.expect_wait();
        // SAFETY: it takes no arguments.
        self.call("waiting for the GPU", |calls| unsafe { (calls.synchronize)() })
    }

    #[cfg(feature = "files")]
    pub fn attribute(&self, attribute: c_int) -> Result<c_int> {
        // SAFETY: it writes one integer.
        self.get("describing the card", 0, |calls, to| unsafe {
            (calls.attribute)(to, attribute, self.current.device)
        })
    }

    pub fn free_memory(&self) -> Result<u64> {
        // SAFETY: it writes two sizes.
        let free = self.get("asking for the free memory", 0, |calls, to| unsafe {
            (calls.memory_info)(to, &mut 0)
        });
        free.map(|free| free as u64)
    }

    /// Starts counting launches. With a `gate`, the stream is held until that is set.
    ///
    /// # Safety
    /// The gate stays valid until [`release`](Self::release).
    pub unsafe fn begin_bracket(&self, gate: Option<*const AtomicU32>) {
        self.gate.set(gate);
        self.launches.set(0);
        self.waited_while_held.set(false);
    }

    /// Lets the stream run. Returns whether it was held.
    pub fn release(&self) -> bool {
        // SAFETY: `begin_bracket`'s caller keeps it valid until now.
        self.gate.take().map(|gate| unsafe { (*gate).store(1, Ordering::SeqCst) }).is_some()
    }

    /// Comes before any call that blocks, which behind a held stream would be a deadlock.
    pub fn expect_wait(&self) {
        if self.release() {
            self.waited_while_held.set(true);
        }
    }

    pub fn waited_while_held(&self) -> bool {
        self.waited_while_held.get()
    }

    /// Releases the stream once enough is queued to keep the card busy.
    pub fn count_launches(&self, launches: u64) {
        self.launches.set(self.launches.get() + launches);
        if self.launches.get() >= MOST_HELD_LAUNCHES {
            self.release();
        }
    }

    /// Since the bracket began.
    pub fn has_launched(&self) -> bool {
        self.launches.get() > 0
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        // SAFETY: everything made in the context holds an `Rc` of it, and so is gone. A context
        // that was current before a user's stream was borrowed is the user's to keep alive.
        unsafe {
            if let Some(before) = self.borrowed_from {
                _ = self.driver.dialect.enter(before);
                return;
            }
            if !self.stream.is_null() {
                _ = self.call("", |calls| (calls.destroy_stream)(self.stream));
            }
            self.driver.dialect.release(self.current);
        }
    }
}

/// An event, module, graph or other object of the driver's, destroyed with its owner.
pub struct Owned {
    pub context: Rc<Context>,
    pub handle: Handle,
    destroy: unsafe extern "C" fn(Handle) -> Status,
}

impl Owned {
    /// # Safety
    /// `destroy` is the function for what `create` writes.
    pub unsafe fn new(
        context: &Rc<Context>,
        doing: &str,
        destroy: unsafe extern "C" fn(Handle) -> Status,
        create: impl FnOnce(&Common, *mut Handle) -> Status,
    ) -> Result<Self> {
        Ok(Self {
            handle: context.get(doing, null_mut(), create)?,
            context: context.clone(),
            destroy,
        })
    }
}

impl Drop for Owned {
    fn drop(&mut self) {
        // Queued work may still be using it. After a fault both calls fail, and nothing is running.
        _ = self.context.wait();
        // SAFETY: this is the handle's only owner.
        _ = self.context.call("", |_| unsafe { (self.destroy)(self.handle) });
    }
}
