//! A pool whose workers spin for a moment after each job, and then park.
//!
//! Waking a parked thread costs more than a small kernel takes, so back-to-back calls must find
//! the workers awake. Each worker has a mailbox on a cache line of its own, so a job that needs
//! three threads disturbs only three.

use std::cell::UnsafeCell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU8};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};
use std::{hint, io};

/// How long an idle worker stays awake.
const AWAKE: Duration = Duration::from_millis(1);
/// Polls between offers of the core to another thread, which matter when threads outnumber cores.
const POLLS_PER_YIELD: u32 = 1024;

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
fn pause(polls: &mut u32) -> bool {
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
    /// any thread, so parts must not wait for each other.
    pub(crate) fn run(&mut self, parts: usize, job: Job<'_>) {
        let workers = &self.workers[..parts - 1];
        // SAFETY: only the lifetime changes, and every use ends before this function returns.
        let posted = unsafe { std::mem::transmute::<Job<'_>, Job<'static>>(job) };
        for Worker { mailbox, handle } in workers {
            // SAFETY: no post is outstanding, so the worker is not reading `job`.
            unsafe { *mailbox.job.get() = Some(posted) };
            mailbox.state.store(POSTED, SeqCst);
            if mailbox.parked.load(SeqCst) {
                handle.thread().unpark();
            }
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
