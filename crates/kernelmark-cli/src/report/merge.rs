//! Several records as one. Every result keeps its own machine and its own samples.

use std::collections::{HashMap, HashSet};
use std::fmt::Debug;
use std::path::PathBuf;

use kernelmark::present::{grouped, machine_kinds};
use kernelmark::record::{Part, Record};
use kernelmark::{Error, Result};
use kernelmark_core::random::fingerprint;

use super::Report;

impl Report {
    /// The records at `paths`, with only the cases that `selects` keeps.
    pub fn merge(paths: &[PathBuf], selects: &dyn Fn(&str) -> bool) -> Result<Self> {
        let (mut records, mut notices, mut seen) = (Vec::new(), Vec::new(), HashMap::new());
        for path in paths {
            let record = Record::load(path)?;
            let contents = if paths.len() > 1 { record.to_json() } else { String::new() };
            let name = path.file_name().unwrap_or_default().display();
            if let Some(first) = seen.insert(fingerprint(contents.as_bytes()), name.to_string()) {
                notices.push(format!("{name} is the same as {first}, and counts once"));
                continue;
            }
            if !record.complete {
                notices.push(format!(
                    "{name} is from a run that did not finish; --resume finishes it"
                ));
            }
            records.push(record);
        }
        let had_results = records.iter().any(|record| !record.results.is_empty());
        notices.extend(mixed_builds(&records));
        let record = join(records, selects);
        if had_results && record.results.is_empty() {
            return Err(Error::invalid("--filter matches no case").with_help("loosen it"));
        }
        notices.splice(..0, missing_parts(&record.parts));
        if let Some(kinds) = machine_kinds(&record).into_iter().max().filter(|kinds| *kinds > 1) {
            notices.push(format!(
                "the results come from {kinds} unlike machines, whose times are kept apart"
            ));
        }
        Ok(Self { record, notices, title: None })
    }
}

fn sweep_of(part: &Part) -> (&str, usize) {
    (&part.sweep, part.of)
}

/// The index of `item` in `all`, which gains it if need be.
fn place<T: Debug>(all: &mut Vec<T>, known: &mut HashMap<String, usize>, item: T) -> usize {
    // They hold floats, and so have no hash of their own.
    *known.entry(format!("{item:?}")).or_insert_with(|| {
        all.push(item);
        all.len() - 1
    })
}

fn join(records: Vec<Record>, selects: &dyn Fn(&str) -> bool) -> Record {
    let mut merged = Record::new(Vec::new());
    merged.complete = records.iter().all(|record| record.complete);
    let (mut results, mut comparisons) = (Vec::new(), Vec::new());
    let (mut sweeps, mut changes) = (HashMap::new(), HashSet::new());
    let mut known = HashMap::new();
    for (source, record) in records.into_iter().enumerate() {
        let machines: Vec<usize> = record
            .machines
            .into_iter()
            .map(|machine| place(&mut merged.machines, &mut known, machine))
            .collect();
        // The parts of a sweep were dealt its cases in turn, and are gathered the same way.
        let (sweep, number) = match &record.parts[..] {
            [part] => (*sweeps.entry((part.sweep.clone(), part.of)).or_insert(source), part.number),
            _ => (source, 0),
        };
        let mut rounds = HashMap::new();
        for mut result in record.results.into_iter().filter(|result| selects(&result.case)) {
            let next = if number == 0 { 0 } else { rounds.len() };
            let round = *rounds.entry(result.case.clone()).or_insert(next);
            result.machine = machines[result.machine];
            results.push(((sweep, round, number, source), result));
        }
        comparisons.extend(record.comparisons.into_iter().map(|comparison| (source, comparison)));
        merged.changes.extend(record.changes.into_iter().filter(|it| {
            selects(&it.case) && changes.insert((it.case.clone(), it.kernel.clone(), it.change))
        }));
        record.peaks.into_iter().for_each(|peak| _ = place(&mut merged.peaks, &mut known, peak));
        record
            .workloads
            .into_iter()
            .for_each(|pass| _ = place(&mut merged.workloads, &mut known, pass));
        merged.parts.extend(record.parts);
    }
    results.sort_by_key(|(order, _)| *order);
    let mut numbers = HashMap::new();
    for ((.., source), mut result) in results {
        let number = merged.results.len() + 1;
        numbers.insert((source, std::mem::replace(&mut result.id, format!("r{number}"))), number);
        merged.results.push(result);
    }
    let mut comparisons: Vec<_> = (comparisons.into_iter())
        .filter_map(|(source, mut it)| {
            let (a, b) = (numbers.get(&(source, it.a))?, numbers.get(&(source, it.b))?);
            (it.a, it.b) = (format!("r{a}"), format!("r{b}"));
            Some((b, it))
        })
        .collect();
    comparisons.sort_by_key(|(b, _)| *b);
    merged.comparisons = comparisons.into_iter().map(|(_, comparison)| comparison).collect();
    merged
}

fn missing_parts(parts: &[Part]) -> Vec<String> {
    let sweeps = grouped(parts.iter().map(|part| (sweep_of(part), part.number)));
    let (mut notices, has_several) = (Vec::new(), sweeps.len() > 1);
    for ((sweep, of), mut numbers) in sweeps {
        let whose = if has_several { format!(" (sweep {sweep:.6})") } else { String::new() };
        numbers.sort_unstable();
        for repeats in numbers.chunk_by(|a, b| a == b).filter(|repeats| repeats.len() > 1) {
            let (number, times) = (repeats[0], repeats.len());
            notices
                .push(format!("part {number}/{of}{whose} is here {times} times, and all are kept"));
        }
        let ends: Vec<usize> =
            [0].into_iter().chain(numbers).chain([of.saturating_add(1)]).collect();
        let gaps: Vec<[usize; 2]> = ends
            .windows(2)
            .filter(|it| it[1] - it[0] > 1)
            .map(|it| [it[0] + 1, it[1] - 1])
            .collect();
        let names = gaps.iter().map(|&[first, last]| match last - first {
            0 => format!("{first}/{of}"),
            1 => format!("{first}/{of}, {last}/{of}"),
            _ => format!("{first}/{of} to {last}/{of}"),
        });
        let names = names.collect::<Vec<_>>().join(", ");
        notices.extend(match gaps[..] {
            [] => None,
            [[first, last]] if first == last => {
                Some(format!("part {names}{whose} is missing; run it with --shard {names}"))
            }
            _ => Some(format!("parts {names}{whose} are missing; run each with --shard")),
        });
    }
    notices
}

fn mixed_builds(records: &[Record]) -> Option<String> {
    let builds = grouped(records.iter().filter_map(|record| {
        let machine = record.machines.first()?;
        // One source gives other bytes for another system.
        Some(((sweep_of(record.parts.first()?), &machine.os), &machine.build))
    }));
    let is_mixed = builds.iter().any(|(_, all)| all.iter().any(|build| *build != all[0]));
    is_mixed.then(|| "the parts of one sweep were measured by different builds".to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_missing_part_is_named() {
        let notices = |numbers: &[usize], of| {
            missing_parts(
                &numbers.iter().map(|k| Part::new(*k, of, "a".into())).collect::<Vec<_>>(),
            )
        };
        assert!(notices(&[2, 3, 1], 3).is_empty());
        assert_eq!(notices(&[3, 1], 3), ["part 2/3 is missing; run it with --shard 2/3"]);
        assert_eq!(
            notices(&[3, 3, 5], 9),
            [
                "part 3/9 is here 2 times, and all are kept",
                "parts 1/9, 2/9, 4/9, 6/9 to 9/9 are missing; run each with --shard"
            ]
        );
    }
}
