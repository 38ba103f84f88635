//! Spreading the check's work over the cores.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, PoisonError, mpsc};
use std::thread;

/// Below this much work, starting threads costs more than they save.
const WORTH_A_THREAD_NS: f64 = 4e6;

/// Hands `collect` each task with what `work` made of it, in any order. The tasks take about
/// `cost_ns` together. No thread outlives the call, so none can disturb a timing.
pub(crate) fn for_each<T: Sync, R: Send>(
    tasks: &[T],
    cost_ns: f64,
    work: impl Fn(&T) -> R + Sync,
    mut collect: impl FnMut(&T, R),
) {
    let wanted = tasks.len().min((cost_ns / WORTH_A_THREAD_NS) as usize);
    let threads = match wanted {
        0 | 1 => 1,
        _ => thread::available_parallelism().map_or(1, |cores| wanted.min(cores.get())),
    };
    let next = AtomicUsize::new(0);
    let take = || tasks.get(next.fetch_add(1, Ordering::Relaxed));
    if threads > 1 {
        thread::scope(|scope| {
            let (sender, results) = mpsc::sync_channel(4 * threads);
            for sender in vec![sender; threads] {
                let (take, work) = (&take, &work);
                let serve = move || {
                    std::iter::from_fn(take)
                        .try_for_each(|task| sender.send((task, work(task))).ok())
                };
                // If no thread starts, the tasks are left for the loop below.
                _ = thread::Builder::new().spawn_scoped(scope, serve);
            }
            results.into_iter().for_each(|(task, result)| collect(task, result));
        });
    }
    std::iter::from_fn(take).for_each(|task| collect(task, work(task)));
}

/// What `work` makes of each task, in their order.
pub(crate) fn map<T: Sync, R: Send>(
    tasks: &[T],
    cost_ns: f64,
    work: impl Fn(&T) -> R + Sync,
) -> Vec<R> {
    let (numbered, mut results): (Vec<_>, _) = (tasks.iter().enumerate().collect(), Vec::new());
    for_each(&numbered, cost_ns, |task| work(task.1), |task, made| results.push((task.0, made)));
    results.sort_unstable_by_key(|(number, _)| *number);
    results.into_iter().map(|(_, made)| made).collect()
}

/// Has `fill` write each stretch of `values`, given the index at which it starts.
pub(crate) fn fill<T: Send>(values: &mut [T], ns_each: f64, fill: impl Fn(usize, &mut [T]) + Sync) {
    const STRETCH: usize = 1 << 20;
    let cost_ns = ns_each * values.len() as f64;
    let stretches: Vec<_> = values.chunks_mut(STRETCH).map(Mutex::new).enumerate().collect();
    map(&stretches, cost_ns, |(number, stretch)| {
        fill(number * STRETCH, &mut stretch.lock().unwrap_or_else(PoisonError::into_inner));
    });
}
