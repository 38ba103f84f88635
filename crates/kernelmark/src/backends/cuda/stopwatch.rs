//! Two events on a held stream.
//!
//! A spinning kernel holds the stream while the start event, the work and the stop event are
//! queued behind it. Once released they run back to back, so the time that the host took to launch
//! them is not between the events.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

use kernelmark_core::{Error, Result};

use super::compiler::{Compiler, HOLD};
use super::context::{Context, Owned};
use super::module::{Call, Grid, Module};

/// The resolution that NVIDIA documents for events, however finely their clock ticks.
const FINEST_STEP_NS: u64 = 500;

pub struct Stopwatch {
    context: Rc<Context>,
    events: [Owned; 2],
    /// Or why the stream cannot be held.
    pub hold: Result<Hold>,
    pub step_ns: f64,
    /// Between `start` and `stop`: whether the stream was to be held.
    running: Cell<Option<bool>>,
}

pub struct Lap {
    /// As the events have it, which may be zero or less.
    pub ns: f64,
    /// Nothing ran until all of the work was queued, or enough of it to stay ahead.
    pub was_held: bool,
}

impl Stopwatch {
    /// Fails if the card's clock does not run.
    pub fn new(context: &Rc<Context>, compiler: Result<&Compiler>) -> Result<Self> {
        let destroy = context.driver.calls.destroy_event;
        let flags = context.driver.vendor.facts().timing_event;
        // SAFETY: it writes one event, whose flags ask for timing and a spinning wait.
        let event = || unsafe {
            Owned::new(context, "making an event", destroy, |calls, to| {
                (calls.create_event)(to, flags)
            })
        };
        let mut stopwatch = Self {
            context: Rc::clone(context),
            events: [event()?, event()?],
            hold: compiler.and_then(|compiler| Hold::new(context, compiler)),
            step_ns: 0.0,
            running: Cell::new(None),
        };
        stopwatch.step_ns = stopwatch.tick_ns()?.max(FINEST_STEP_NS) as f64;
        Ok(stopwatch)
    }

    /// The greatest common divisor of waits of many lengths.
    fn tick_ns(&self) -> Result<u64> {
        /// Past this, milliseconds in an f32 no longer resolve a nanosecond.
        const LONGEST_NS: f64 = 4e6;
        let (mut tick, mut has_run) = (0, false);
        for turn in 0..16 {
            self.start(false)?;
            // The GPU must have taken the first event before the wait begins.
            self.context.wait()?;
            let (start, wait) = (Instant::now(), Duration::from_micros(20 + 19 * turn));
            while start.elapsed() < wait {}
            let ns = self.stop()?.ns;
            has_run |= ns > 0.0;
            let mut other = if ns < LONGEST_NS { ns.round() as u64 } else { 0 };
            while other > 0 {
                (tick, other) = (other, tick % other);
            }
        }
        has_run.then_some(tick).ok_or_else(|| Error::failed("its events give no time"))
    }

    fn record(&self, event: usize) -> Result<()> {
        // SAFETY: the event and the stream are live, and of one context.
        self.context.call("recording an event", |calls| unsafe {
            (calls.record_event)(self.events[event].handle, self.context.stream)
        })
    }

    pub fn start(&self, held: bool) -> Result<()> {
        let hold = self.hold.as_ref().ok().filter(|_| held);
        let gate = hold.map(Hold::engage).transpose()?;
        // SAFETY: the gate is freed with the hold, whose drop waits and so releases first.
        unsafe { self.context.begin_bracket(gate) };
        self.running.set(Some(gate.is_some()));
        self.record(0).inspect_err(|_| self.abandon())
    }

    /// Waits for the stream, so a fault in the work is an error here and never a time.
    pub fn stop(&self) -> Result<Lap> {
        let (recorded, held) = (self.record(1), self.running.take() == Some(true));
        self.context.release();
        self.context.wait().and(recorded)?;
        let [start, stop] = self.events.each_ref().map(|event| event.handle);
        // SAFETY: both events have completed, and it writes one number.
        let ms = self.context.get("reading the events", 0.0, |calls, to| unsafe {
            (calls.elapsed_ms)(to, start, stop)
        })?;
        let gave_up =
            self.hold.as_ref().is_ok_and(Hold::gave_up) || self.context.waited_while_held();
        Ok(Lap { ns: f64::from(ms) * 1e6, was_held: held && !gave_up })
    }

    /// Ends a lap whose work failed.
    pub fn abandon(&self) {
        self.running.set(None);
        _ = self.context.wait();
    }

    pub fn is_running(&self) -> bool {
        self.running.get().is_some()
    }

    /// Runs `prepare` and starts the lap again. `None` if work is already inside the clock.
    pub fn restart_after<T>(&self, prepare: impl FnOnce() -> T) -> Result<Option<T>> {
        let Some(held) = self.running.get().filter(|_| !self.context.has_launched()) else {
            return Ok(None);
        };
        self.context.wait()?;
        let prepared = prepare();
        self.start(held).map(|()| Some(prepared))
    }
}

/// The spinning kernel, and its two flags in memory that the host and the card share.
pub struct Hold {
    spin: Call,
    flags: Owned,
}

impl Hold {
    fn new(context: &Rc<Context>, compiler: &Compiler) -> Result<Self> {
        const DOING: &str = "sharing memory with the GPU";
        context.enter()?;
        let module = Module::load(context, &compiler.compile(&HOLD, &[])?)?;
        let (driver, grid) = (context.driver, Grid { blocks: 1, block: [1, 1] });
        // SAFETY: the kernel takes the address of two words, which are freed only after the stream
        // has drained.
        unsafe {
            let flags = Owned::new(context, DOING, driver.calls.free_host, |calls, to| {
                (calls.allocate_host)(to, 8, driver.vendor.facts().shared_with_host)
            })?;
            flags.handle.cast::<[u32; 2]>().write([0; 2]);
            let address =
                context.get(DOING, 0, |calls, to| (calls.map_host)(to, flags.handle, 0))?;
            Ok(Self { spin: module.function(c"hold", "hold")?.bind(grid, vec![address])?, flags })
        }
    }

    fn flags(&self) -> &[AtomicU32; 2] {
        // SAFETY: the memory is two aligned, initialised words, which the card accesses as volatile.
        unsafe { &*self.flags.handle.cast() }
    }

    /// Holds the stream, and returns the flag that releases it.
    fn engage(&self) -> Result<*const AtomicU32> {
        self.flags().iter().for_each(|flag| flag.store(0, Ordering::SeqCst));
        self.spin.launch().map(|()| &raw const self.flags()[0])
    }

    fn gave_up(&self) -> bool {
        self.flags()[1].load(Ordering::SeqCst) != 0
    }
}
