//! The OpenMP threads of a C kernel, which it may share with the kernel that it is compared with.

use std::ffi::{c_int, c_void};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use crate::files::host::Library;
use crate::platform::{FloatModes, cores};

/// Threads on cores of their own all answer within this.
const PROMPT: Duration = Duration::from_micros(50);
const PATIENCE: Duration = Duration::from_millis(5);

pub struct Team {
    /// For each thread but the caller, the modes that are not in force: the kernel's while it
    /// rests, and the thread's own while it runs.
    modes: Vec<Mutex<FloatModes>>,
    is_running: bool,
}

impl Team {
    pub fn new(threads: usize) -> Self {
        Self { modes: (1..threads).map(|_| Mutex::default()).collect(), is_running: false }
    }

    pub fn threads(&self) -> usize {
        self.modes.len() + 1
    }

    /// Gives the threads this kernel's floating-point modes, and waits until each runs on a core of
    /// its own. The scheduler may wake a thread on its caller's core, which halves the speed.
    pub fn resume(&mut self, library: &Library) {
        let was_running = std::mem::replace(&mut self.is_running, true);
        self.visit(library, !was_running);
        let began = Instant::now();
        while (2..=cores()).contains(&self.threads()) && began.elapsed() < PATIENCE {
            let start = Instant::now();
            self.visit(library, false);
            if start.elapsed() < PROMPT {
                return;
            }
        }
    }

    /// Gives the threads their own modes back.
    pub fn rest(&mut self, library: &Library) {
        if std::mem::take(&mut self.is_running) {
            self.visit(library, true);
        }
    }

    /// Sets OpenMP's thread count, and has each thread swap its modes if `swaps`.
    fn visit(&self, library: &Library, swaps: bool) {
        unsafe extern "C" fn swap(thread: c_int, modes: *mut c_void) {
            // SAFETY: the pointer is to the slice below, which outlives the parallel region.
            let modes = unsafe { *modes.cast::<&[Mutex<FloatModes>]>() };
            let own = (thread as usize).checked_sub(1).and_then(|index| modes.get(index));
            own.inspect(|own| own.lock().unwrap_or_else(PoisonError::into_inner).swap());
        }
        let mut modes: &[Mutex<FloatModes>] = if swaps { &self.modes } else { &[] };
        // SAFETY: the count is positive, and `swap` takes a pointer to such a slice.
        unsafe { library.visit_threads(self.threads() as c_int, swap, (&raw mut modes).cast()) };
    }
}
