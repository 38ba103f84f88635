//! Which share of the work is this machine's.

use std::fmt;

use kernelmark_core::random::fingerprint;
use kernelmark_core::record::Part;
use kernelmark_core::{Error, Result};

/// More than any scheduler's largest array.
const MAX_PARTS: usize = 10_000_000;

/// The `number`-th of `of` parts. The default is the whole.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Shard {
    number: usize,
    of: usize,
}

impl Default for Shard {
    fn default() -> Self {
        Self { number: 1, of: 1 }
    }
}

impl Shard {
    /// Reads `K/N`, or `slurm` for this task of an array job.
    pub fn parse(text: &str) -> Result<Self> {
        if ["slurm", "auto"].contains(&text.trim().to_lowercase().as_str()) {
            return Self::of_slurm_task(&|name| std::env::var(name).ok());
        }
        let number = |text: &str| text.trim().parse().ok();
        let parts = text.split_once('/').and_then(|(k, n)| number(k).zip(number(n)));
        parts.and_then(|(number, of)| Self::new(number, of)).ok_or_else(|| {
            Error::invalid(format!("`{text}` is not K/N, with K from 1 to N"))
                .with_help("write 2/3 for the second of three parts, or slurm in an array job")
        })
    }

    fn new(number: usize, of: usize) -> Option<Self> {
        ((1..=of).contains(&number) && of <= MAX_PARTS).then_some(Self { number, of })
    }

    fn of_slurm_task(variable: &dyn Fn(&str) -> Option<String>) -> Result<Self> {
        let read = |suffix: &str| {
            let name = format!("SLURM_ARRAY_TASK_{suffix}");
            let value = variable(&name).ok_or_else(|| {
                Error::invalid(format!("{name} is not set, as it is in a Slurm array job"))
                    .with_help("submit with `sbatch --array=1-N`, or write the part as K/N")
            })?;
            value.trim().parse::<u32>().map(|number| number as usize).map_err(|_| {
                Error::invalid(format!("{name} is `{value}`, and not a whole number"))
                    .with_help("write the part as K/N")
            })
        };
        let (id, first, count) = (read("ID")?, read("MIN")?, read("COUNT")?);
        let step = read("STEP").unwrap_or(1).max(1);
        let last = count.saturating_sub(1).saturating_mul(step).saturating_add(first);
        // Of a list such as 1,2,7, Slurm tells a task only the ends, and not its place.
        let is_even = read("MAX").unwrap_or(last) == last;
        let offset = id.checked_sub(first).filter(|offset| is_even && offset % step == 0);
        offset.and_then(|offset| Self::new(offset / step + 1, count)).ok_or_else(|| {
            Error::invalid(format!("task {id} is not in an evenly spaced array of {count}"))
                .with_help("submit a range, such as --array=1-8, or write the part as K/N")
        })
    }

    pub fn is_whole(self) -> bool {
        self.of == 1
    }

    /// Whether the item at `index`, from 0, is in this part. Items are dealt in turn, since sweeps
    /// rise in size and the last block would take far longer than the first.
    pub fn holds(self, index: usize) -> bool {
        index % self.of == self.number - 1
    }

    /// This part as a record names it. `sweep` describes all of the work, alike in every part.
    pub fn part(self, sweep: &str) -> Option<Part> {
        let hash = || format!("{:016x}", fingerprint(sweep.as_bytes()));
        (!self.is_whole()).then(|| Part::new(self.number, self.of, hash()))
    }
}

impl fmt::Display for Shard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.number, self.of)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_item_is_in_exactly_one_part() {
        for (of, index) in (1..8).flat_map(|of| (0..30).map(move |index| (of, index))) {
            let parts = (1..=of).map(|number| Shard::parse(&format!("{number}/{of}")).unwrap());
            assert_eq!(parts.filter(|part| part.holds(index)).count(), 1);
        }
        for bad in ["0/3", "4/3", "1/0", "3", "-1/3", "1/2/3", "a/b", ""] {
            assert!(Shard::parse(bad).is_err(), "{bad}");
        }
    }

    #[test]
    fn a_slurm_task_finds_its_place() {
        let task = |values: [u32; 5]| {
            let place = Shard::of_slurm_task(&|name| {
                let ends = ["_ID", "_MIN", "_MAX", "_STEP", "_COUNT"];
                Some(values[ends.iter().position(|end| name.ends_with(end))?].to_string())
            });
            place.map(|shard| shard.to_string()).ok()
        };
        assert_eq!(task([0, 0, 2, 1, 3]).unwrap(), "1/3");
        assert_eq!(task([3, 1, 3, 1, 3]).unwrap(), "3/3");
        assert_eq!(task([14, 10, 22, 4, 4]).unwrap(), "2/4");
        assert_eq!(task([2, 1, 7, 1, 3]), None);
        assert_eq!(task([0, 1, 3, 1, 3]), None);
        let outside = Shard::of_slurm_task(&|_| None).unwrap_err();
        assert!(outside.message().starts_with("SLURM_ARRAY_TASK_ID is not set"));
    }
}
