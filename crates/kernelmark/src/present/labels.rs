//! Labels for results. Each is as short as it can be while still telling unlike results apart.

use kernelmark_core::device::Timing;
use kernelmark_core::record::{BenchResult, Machine, Record};
use kernelmark_core::units::count;

use crate::backends::is_host;

/// Which of a result's settings differ among the rows, and so belong in each and not the heading.
pub struct Labels {
    device: bool,
    threads: bool,
    cache: bool,
    timing: bool,
    /// Each machine's kind, if the record has several kinds.
    kinds: Vec<usize>,
    /// The name of each machine's build, if several builds ran one kernel on one case.
    builds: Vec<String>,
    /// The backends that have several cards.
    with_cards: Vec<String>,
    /// The kernel, device, threads, cache state and timing mode, where all the rows share them.
    pub shared: Vec<String>,
    pub is_needed: bool,
}

/// For each machine, a number from 1 that it shares with those like it.
pub fn machine_kinds(record: &Record) -> Vec<usize> {
    let mut kinds: Vec<&Machine> = Vec::new();
    let kind = |machine| {
        1 + kinds.iter().position(|known| Machine::is_like(machine, known)).unwrap_or_else(|| {
            kinds.push(machine);
            kinds.len() - 1
        })
    };
    record.machines.iter().map(kind).collect()
}

/// Whether any key has values that differ.
fn differ<K: Eq + std::hash::Hash + Clone, V: PartialEq>(
    items: impl Iterator<Item = (K, V)>,
) -> bool {
    super::grouped(items).iter().any(|(_, all)| all.iter().any(|one| *one != all[0]))
}

/// Their commits, if those tell the builds apart, and otherwise their hashes.
fn build_names(machines: &[Machine]) -> Vec<String> {
    let is_ambiguous = differ(machines.iter().map(|machine| (&machine.git_commit, &machine.build)));
    let name = |machine: &Machine| match &machine.git_commit {
        Some(commit) if !is_ambiguous => format!("commit {commit:.7}"),
        _ => format!("build {:.7}", machine.build),
    };
    machines.iter().map(name).collect()
}

impl Labels {
    pub fn new<'a>(results: impl Iterator<Item = &'a BenchResult> + Clone, is_timed: bool) -> Self {
        let common = |property: fn(&BenchResult) -> String| {
            let mut values = results.clone().map(property);
            values.next().filter(|first| values.all(|value| value == *first))
        };
        let kernel = common(|result| {
            format!("{}{}", result.kernel, result.build.as_deref().unwrap_or_default())
        });
        let device = common(|result| format!("on {}", result.device));
        let threads = common(|result| count(result.threads, "thread"));
        let cache = common(|result| format!("{} cache", result.cache));
        let timing = common(|result| format!("{} timing", result.timing));
        let is_needed =
            [&kernel, &device, &threads, &cache, &timing].iter().any(|shared| shared.is_none());
        // Devices have their own default states, so the device's name often says enough.
        let varies_cache = differ(results.clone().map(|result| (&result.device, result.cache)));
        let [varies_device, varies_threads, varies_timing] =
            [&device, &threads, &timing].map(Option::is_none);
        let threads = threads.filter(|_| results.clone().any(|result| is_host(&result.device)));
        let subject: Vec<String> =
            kernel.filter(|_| !is_needed).into_iter().chain(device).collect();
        let conditions = [cache, timing].into_iter().flatten().filter(|_| is_timed);
        let shared = Some(subject.join(" "))
            .filter(|subject| !subject.is_empty())
            .into_iter()
            .chain(threads)
            .chain(conditions)
            .collect();
        Self {
            device: varies_device,
            threads: varies_threads,
            cache: varies_cache,
            timing: varies_timing,
            kinds: Vec::new(),
            builds: Vec::new(),
            with_cards: Vec::new(),
            shared,
            is_needed,
        }
    }

    /// Labels that also tell cards, builds and unlike machines apart.
    pub fn of_record(record: &Record) -> Self {
        Self::among(record.results.iter(), record)
    }

    /// As [`Self::of_record`], for only these of the record's results.
    pub fn among<'a>(
        results: impl Iterator<Item = &'a BenchResult> + Clone,
        record: &Record,
    ) -> Self {
        let mut labels = Self::new(results.clone(), true);
        let kinds = machine_kinds(record);
        let kind = |result: &BenchResult| kinds.get(result.machine).copied();
        let cards =
            super::grouped(results.clone().filter_map(|result| {
                Some(((&result.device, kind(result)), result.adapter.as_ref()?))
            }));
        let several = cards.iter().filter(|(_, all)| all.iter().any(|one| *one != all[0]));
        labels.with_cards = several.map(|((device, _), _)| (*device).clone()).collect();
        let mut used = results.clone().map(kind);
        if used.next().is_some_and(|first| used.any(|other| other != first)) {
            labels.kinds = kinds;
        }
        if differ(record.machines.iter().map(|machine| ((), &machine.build))) {
            let build =
                |result: &BenchResult| record.machines.get(result.machine).map(|it| &it.build);
            if differ(results.map(|result| ((labels.of(result), &result.case), build(result)))) {
                labels.builds = build_names(&record.machines);
            }
        }
        labels.is_needed |= labels.kinds.len() + labels.with_cards.len() + labels.builds.len() > 0;
        labels
    }

    /// Labels by which a model's cases add up. A decode step has cold weights and warm activations,
    /// so only a case that was timed in both states tells them apart.
    pub fn of_passes(record: &Record) -> Self {
        let states = record.results.iter().map(|it| ((&it.device, &it.case), it.cache));
        Self { cache: differ(states), ..Self::of_record(record) }
    }

    /// The kernel, spelt as `compare` takes it.
    pub fn of(&self, result: &BenchResult) -> String {
        let mut label = result.kernel.clone();
        if self.threads && result.threads > 1 {
            label = match label.strip_suffix(']') {
                Some(open) => format!("{open},threads={}]", result.threads),
                None => format!("{label}[threads={}]", result.threads),
            };
        }
        label.extend(self.device.then(|| format!("@{}", result.device)));
        let asides = [
            result.adapter.clone().filter(|_| self.with_cards.contains(&result.device)),
            self.cache.then(|| result.cache.to_string()),
            (self.timing && result.timing != Timing::Kernel && result.probe.is_none())
                .then(|| format!("{} timing", result.timing)),
            result.build.clone().or_else(|| self.builds.get(result.machine).cloned()),
            self.kinds.get(result.machine).map(|kind| format!("machine {kind}")),
        ];
        let asides: Vec<String> = asides.into_iter().flatten().collect();
        if asides.is_empty() { label } else { format!("{label} ({})", asides.join(", ")) }
    }
}
