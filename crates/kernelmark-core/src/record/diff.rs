//! Comparing saved records, whose samples were not taken in pairs.

use std::cmp::Reverse;
use std::collections::{HashMap, VecDeque};

use super::{BenchResult, Change, ChangeKind, Entry, Finding, Gate, Record, Verdict};
use crate::CompareOptions;

/// How far the median of one unchanged kernel moves between runs on a shared machine. Two records
/// cannot reveal that, so every interval is widened by it.
pub const UNPAIRED_NOISE: f64 = 0.3;

/// A record that sets each result of `new` against its match in `old`. Of `options`, only the
/// margin and the gate apply.
pub fn diff(old: &Record, new: &Record, options: &CompareOptions) -> Record {
    let mut record =
        Record { complete: true, ..Record::new([&old.machines[..], &new.machines].concat()) };
    record.workloads.clone_from(&new.workloads);
    let key = |result: &BenchResult| {
        (result.case.clone(), result.kernel.clone(), result.device.clone(), result.threads)
    };
    // A merged record has a case many times, and like must meet like where it can.
    let likeness = |a: usize, b: &BenchResult, record_of_b: &Record| {
        let a = &old.results[a];
        let machines = old.machines.get(a.machine).zip(record_of_b.machines.get(b.machine));
        let is_like = machines.is_none_or(|(of_a, of_b)| of_a.is_like(of_b));
        [is_like, a.adapter == b.adapter, (a.cache, a.timing) == (b.cache, b.timing)]
    };
    // For each key, a queue for each set of alike results. No queue is empty.
    let mut unmatched: HashMap<_, Vec<VecDeque<usize>>> = HashMap::new();
    for (index, result) in old.results.iter().enumerate() {
        let queues = unmatched.entry(key(result)).or_default();
        match queues.iter_mut().find(|queue| likeness(queue[0], result, old) == [true; 3]) {
            Some(queue) => queue.push_back(index),
            None => queues.push([index].into()),
        }
    }
    for b in &new.results {
        let Some(a) = unmatched.get_mut(&key(b)).and_then(|queues| {
            let merit = |queue: &&mut VecDeque<_>| (likeness(queue[0], b, new), Reverse(queue[0]));
            let best = queues.iter_mut().max_by_key(merit)?.pop_front()?;
            queues.retain(|queue| !queue.is_empty());
            Some(&old.results[best])
        }) else {
            record.changes.push(Change::new(b, ChangeKind::New));
            continue;
        };
        if (&a.definition, a.cache, a.timing, a.clock)
            != (&b.definition, b.cache, b.timing, b.clock)
        {
            record.changes.push(Change::new(b, ChangeKind::Changed));
            continue;
        }
        let results = vec![
            BenchResult { build: Some("old".to_owned()), ..a.clone() },
            BenchResult {
                build: Some("new".to_owned()),
                machine: old.machines.len().saturating_add(b.machine),
                ..b.clone()
            },
        ];
        record.add(Entry::new(results, [unpaired(a, b, options).unwrap_or_default()]));
    }
    let mut removed: Vec<usize> = unmatched.into_values().flatten().flatten().collect();
    removed.sort_unstable();
    record.changes.extend(
        removed.into_iter().map(|index| Change::new(&old.results[index], ChangeKind::Removed)),
    );
    record
}

fn unpaired(a: &BenchResult, b: &BenchResult, options: &CompareOptions) -> Option<Finding> {
    let quartiles = |result: &BenchResult| {
        Some(result.measurement()?.quantiles_ns([0.25, 0.5, 0.75]))
            .filter(|quartiles| quartiles[0] > 0.0)
    };
    let ([a_low, a_median, a_high], [b_low, b_median, b_high]) = (quartiles(a)?, quartiles(b)?);
    let interval =
        [a_low / b_high / (1.0 + UNPAIRED_NOISE), a_high / b_low * (1.0 + UNPAIRED_NOISE)];
    Some(Finding {
        verdict: Verdict::of(interval, options.margin),
        speedup: Some(a_median / b_median),
        interval: Some(interval),
        gate: options.fail_slower.map(|limit| Gate::of(interval, limit)),
        ..Finding::default()
    })
}
