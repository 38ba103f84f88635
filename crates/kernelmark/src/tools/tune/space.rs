//! The configurations of a kernel file, in the order that a search tries them.

use std::collections::{BTreeMap, HashMap};

use kernelmark_core::device::KernelChoice;
use kernelmark_core::random::Random;
use kernelmark_core::{Error, Result};

use crate::files::KernelFile;

/// The most that a search with no time budget takes on.
const LARGEST_GRID: usize = 100_000;

pub struct Space {
    /// What the user set, which every configuration keeps.
    fixed: KernelChoice,
    axes: Vec<(String, Vec<String>)>,
    pub len: usize,
}

impl Space {
    pub fn new(file: &KernelFile, choice: &KernelChoice, has_budget: bool) -> Result<Self> {
        let values = |(name, values): &(String, Vec<_>)| match choice.setting(name) {
            Some(pinned) => (name.clone(), vec![pinned.to_owned()]),
            None => (name.clone(), values.iter().map(ToString::to_string).collect()),
        };
        let axes: Vec<(String, Vec<String>)> = file.tunables().iter().map(values).collect();
        if axes.is_empty() {
            return Err(Error::invalid(format!("{} has nothing to tune", choice.name))
                .with_help("list values in its header, as in tune.TILE = [16, 8, 32]"));
        }
        let len = axes.iter().try_fold(1usize, |len, axis| len.checked_mul(axis.1.len()));
        let len = len.filter(|len| has_budget || *len <= LARGEST_GRID).ok_or_else(|| {
            let limit = if has_budget { usize::MAX } else { LARGEST_GRID };
            Error::invalid(format!(
                "{} has more configurations than the limit of {limit}",
                choice.name
            ))
            .with_help("list fewer values, or search at random with a budget, as in --budget 10m")
        })?;
        let mut fixed = choice.clone();
        fixed.settings.retain(|setting| axes.iter().all(|axis| axis.0 != setting.0));
        Ok(Self { fixed, axes, len })
    }

    /// Number 0 is the default, and the last tunable varies fastest.
    pub fn configuration(&self, mut number: usize) -> KernelChoice {
        let mut choice = self.fixed.clone();
        for (name, values) in self.axes.iter().rev() {
            choice.settings.insert(0, (name.clone(), values[number % values.len()].clone()));
            number /= values.len();
        }
        choice
    }

    /// The tunables among a configuration's settings.
    pub fn tunables(&self, choice: &KernelChoice) -> BTreeMap<String, String> {
        choice.settings[..self.axes.len()].iter().cloned().collect()
    }

    /// The default, and then every other once at random. Even a whole grid is shuffled: a good
    /// leader then comes early, and the rest are dropped sooner.
    pub fn order(&self, seed: u64) -> impl Iterator<Item = usize> + use<> {
        let (len, mut random) = (self.len, Random::new(seed, &[]));
        // Fisher and Yates, keeping only the places that have changed.
        let mut moved: HashMap<usize, usize> = HashMap::new();
        (0..len).map(move |place| {
            let other = if place == 0 { 0 } else { place + random.below(len - place) };
            let displaced = moved.remove(&place).unwrap_or(place);
            if other == place { displaced } else { moved.insert(other, displaced).unwrap_or(other) }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_order_starts_at_the_default_and_has_each_configuration_once() {
        let order = |len, seed| {
            Space { fixed: KernelChoice::named("k", 1), axes: Vec::new(), len }.order(seed)
        };
        for (len, seed) in (1..40).zip(0..) {
            let mut numbers: Vec<usize> = order(len, seed).collect();
            assert_eq!(numbers[0], 0);
            numbers.sort_unstable();
            assert!(numbers.into_iter().eq(0..len));
        }
        let start = |seed| order(usize::MAX, seed).take(5).collect::<Vec<_>>();
        assert!(start(1) == start(1) && start(1) != start(2));
    }
}
