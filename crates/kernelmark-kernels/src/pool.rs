//! A pool whose workers spin for a moment after each job, and then park.
//!
//! Waking a parked thread costs more than a small kernel takes, so back-to-back calls must find
//! the workers awake. Each worker has a mailbox on a cache line of its own, so a job that needs
//! three threads disturbs only three.

use std::cell::UnsafeCell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU8};
use std::sync::{Arc, LazyLock};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};
use std::{hint, io};

/// How long an idle worker stays awake.
const AWAKE: Duration = Duration::from_millis(1);
/// Polls between offers of the core to another thread, which matter when threads outnumber cores.
const POLLS_PER_YIELD: u32 = 1024;

/// How long [`Pool::wake`] waits: a few of the scheduler's ticks.
const PATIENCE: Duration = Duration::from_millis(12);
/// Longer than a message takes between two cores, and shorter than a thread's turn on one.
const PROMPT: Duration = Duration::from_micros(50);

const IDLE: u8 = 0;
const POSTED: u8 = 1;
const RUNNING: u8 = 2;
const REST: u8 = 3;
const QUIT: u8 = 4;

type Job<'a> = &'a (dyn Fn(usize) + Sync);

#[derive(Default)]
#[repr(align(128))]
struct Mailbox {
    state: AtomicU8,
    parked: AtomicBool,
    job: UnsafeCell<Option<Job<'static>>>,
}

// SAFETY: the pool writes `job` only before it posts, and the worker reads it only once it has
// claimed that post.
unsafe impl Sync for Mailbox {}

impl Mailbox {
    /// Moves from one state to another, unless the other side got there first. Looking before
    /// trying keeps the line shared while it is polled.
    fn shift(&self, from: u8, to: u8) -> bool {
        self.state.load(Relaxed) == from
            && self.state.compare_exchange(from, to, SeqCst, Relaxed).is_ok()
    }

    fn serve(&self, part: usize) {
        let (mut polls, mut idle_since) = (0_u32, None);
        loop {
            if self.shift(POSTED, RUNNING) {
                // SAFETY: the post is claimed, so the pool leaves `job` alone until `IDLE`.
                if let Some(job) = unsafe { *self.job.get() } {
                    run_or_abort(job, part);
                }
                self.state.store(IDLE, Release);
                (polls, idle_since) = (0, None);
            } else if self.state.load(Relaxed) == QUIT {
                return;
            } else if self.state.load(Relaxed) == REST
                || (pause(&mut polls)
                    && idle_since.get_or_insert_with(Instant::now).elapsed() > AWAKE)
            {
                self.sleep();
                idle_since = None;
            }
        }
    }

    fn sleep(&self) {
        // The pool posts and then reads `parked`; this is the mirror image, so one sees the other.
        self.parked.store(true, SeqCst);
        if matches!(self.state.load(SeqCst), IDLE | REST) {
            thread::park();
        }
        self.parked.store(false, SeqCst);
    }
}

/// Waits for one poll, and says whether it yielded the core.
pub(crate) fn pause(polls: &mut u32) -> bool {
    *polls = polls.wrapping_add(1);
    let yields = polls.is_multiple_of(POLLS_PER_YIELD);
    if yields {
        thread::yield_now()
    } else {
        hint::spin_loop()
    }
    yields
}

/// Unwinding out of a job would free what the other threads still borrow, or leave them waiting.
fn run_or_abort(job: Job<'_>, part: usize) {
    if catch_unwind(AssertUnwindSafe(|| job(part))).is_err() {
        std::process::abort();
    }
}

struct Worker {
    mailbox: Arc<Mailbox>,
    handle: JoinHandle<()>,
}

impl Worker {
    /// Returns whether the worker had to be woken.
    ///
    /// # Safety
    /// No post is outstanding, and the job outlives this one.
    #[inline]
    unsafe fn post(&self, job: Option<Job<'static>>) -> bool {
        // SAFETY: with no post outstanding, the worker is not reading `job`.
        unsafe { *self.mailbox.job.get() = job };
        self.mailbox.state.store(POSTED, SeqCst);
        let was_parked = self.mailbox.parked.load(SeqCst);
        if was_parked {
            self.handle.thread().unpark();
        }
        was_parked
    }

    /// Posts no job and waits for the answer without yielding, so a prompt one is another core's.
    fn answers_promptly(&mut self, deadline: Instant) -> bool {
        let asked = Instant::now();
        // SAFETY: every post is answered or withdrawn before its poster returns, this one too.
        let was_parked = unsafe { self.post(None) };
        while self.mailbox.state.load(Acquire) != IDLE {
            if Instant::now() >= deadline && !self.mailbox.shift(POSTED, IDLE) {
                thread::yield_now();
            }
        }
        !was_parked && asked.elapsed() < PROMPT
    }
}

pub(crate) struct Pool {
    workers: Vec<Worker>,
}

impl Pool {
    /// The caller counts as one of the `threads`.
    pub(crate) fn new(threads: usize) -> io::Result<Self> {
        let mut pool = Self { workers: Vec::new() };
        for part in 1..threads {
            let mailbox = Arc::new(Mailbox { state: AtomicU8::new(REST), ..Mailbox::default() });
            let theirs = Arc::clone(&mailbox);
            let handle = thread::Builder::new()
                .name(format!("kernelmark-{part}"))
                .spawn(move || theirs.serve(part))?;
            pool.workers.push(Worker { mailbox, handle });
        }
        Ok(pool)
    }

    /// Calls `job` once with each of `0..parts`, and returns when all are done. A part may run on
    /// any thread, so it must not wait for a part that has not started.
    pub(crate) fn run(&mut self, parts: usize, job: Job<'_>) {
        let workers = &self.workers[..parts - 1];
        // SAFETY: only the lifetime changes, and every use ends before this function returns.
        let posted = unsafe { std::mem::transmute::<Job<'_>, Job<'static>>(job) };
        for worker in workers {
            // SAFETY: earlier posts have ended, and this one ends below.
            unsafe { worker.post(Some(posted)) };
        }
        run_or_abort(job, 0);
        // A worker that has not started by now is asleep or has no core: do its part for it.
        for (part, worker) in (1..).zip(workers) {
            if worker.mailbox.shift(POSTED, IDLE) {
                run_or_abort(job, part);
            }
        }
        let mut polls = 0;
        for worker in workers {
            while worker.mailbox.state.load(Acquire) != IDLE {
                pause(&mut polls);
            }
        }
    }

    /// Returns once a worker spins on each other core that there is one for, or patience runs out.
    ///
    /// The system often wakes a thread on its waker's core, and moves it only after both have wanted
    /// that core for a while. A caller that works in short bursts never gives it that long.
    pub(crate) fn wake(&mut self) {
        static CORES: LazyLock<usize> =
            LazyLock::new(|| thread::available_parallelism().map_or(1, usize::from));
        if self.workers.is_empty() {
            return;
        }
        let deadline = Instant::now() + PATIENCE;
        // Whole passes, or the first would fall asleep again while the last is waited for.
        loop {
            let workers = self.workers.iter_mut().take(*CORES - 1);
            let late = workers
                .map(|worker| worker.answers_promptly(deadline))
                .filter(|is_prompt| !is_prompt);
            if late.count() == 0 || Instant::now() >= deadline {
                return;
            }
        }
    }

    /// Returns once every worker has stopped spinning.
    pub(crate) fn park(&mut self) {
        for worker in &self.workers {
            worker.mailbox.state.store(REST, SeqCst);
        }
        for worker in &self.workers {
            while !worker.mailbox.parked.load(SeqCst) {
                thread::yield_now();
            }
        }
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        for worker in &self.workers {
            worker.mailbox.state.store(QUIT, SeqCst);
            worker.handle.thread().unpark();
        }
        for worker in self.workers.drain(..) {
            // A worker aborts rather than unwinds, so there is no panic to pass on.
            let _ = worker.handle.join();
        }
    }
}
