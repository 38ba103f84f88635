//! Waiting for a kernel's threads to stop spinning. After a call, OpenBLAS spins for a tenth of a
//! second, GCC's OpenMP for 10 ms and LLVM's for 200 ms. That can more than double the time of
//! whatever runs next.

use std::fs;
use std::time::{Duration, Instant};

const PATIENCE: Duration = Duration::from_millis(250);
/// Settings that cut each of those spins to about 2 ms. A worker gets those that the user has not set.
pub const SHORT_SPINS: [(&str, &str); 3] =
    [("OPENBLAS_THREAD_TIMEOUT", "22"), ("GOMP_SPINCOUNT", "100000"), ("KMP_BLOCKTIME", "2")];
const TRIAL_WAITS: u32 = 4;

/// Looking costs tens of microseconds, so it stops if the first few looks find nothing. It also
/// stops after one wait in vain: those threads belong to something else.
#[derive(Clone, Default)]
pub struct Bystanders {
    idle_looks: u32,
    has_seen_spinning: bool,
    has_given_up: bool,
}

impl Bystanders {
    /// What to tell the user if a wait was in vain.
    pub fn caveat(&self) -> Option<String> {
        self.has_given_up.then(|| {
            format!("threads were still spinning {PATIENCE:?} after its call, and may have slowed the next kernel; let them sleep, as with OMP_WAIT_POLICY=passive")
        })
    }

    /// Waits only if more threads are running than the `pool` that the next kernel will use.
    #[cfg(feature = "files")]
    pub fn wait_beside(&mut self, pool: usize) {
        if running_threads() > Some(pool) {
            self.wait(true);
        }
    }

    /// `is_threaded` is the kernel's own word, for systems that do not show threads' states.
    pub fn wait(&mut self, is_threaded: bool) {
        if self.has_given_up
            || (self.idle_looks >= TRIAL_WAITS && !self.has_seen_spinning && !is_threaded)
        {
            return;
        }
        let start = Instant::now();
        match running_threads() {
            None if is_threaded => std::thread::sleep(Duration::from_millis(15)),
            None | Some(..=1) => self.idle_looks += 1,
            Some(_) => {
                // Without sleeping, which would let this core's clock and caches go cold.
                while running_threads() > Some(1) && start.elapsed() < PATIENCE {
                    std::thread::yield_now();
                }
                (self.has_seen_spinning, self.has_given_up) = (true, start.elapsed() >= PATIENCE);
            }
        }
    }
}

/// This process's threads that are running or ready to, the caller among them.
fn running_threads() -> Option<usize> {
    let states = fs::read_dir("/proc/self/task")
        .ok()?
        .filter_map(|task| fs::read_to_string(task.ok()?.path().join("stat")).ok());
    Some(
        states
            .filter(|stat| stat.rsplit_once(") ").is_some_and(|(_, rest)| rest.starts_with('R')))
            .count(),
    )
}

/// All of this process's threads, where the system tells.
#[cfg(feature = "files")]
pub fn thread_count() -> Option<usize> {
    fs::read_dir("/proc/self/task").ok().map(Iterator::count)
}
