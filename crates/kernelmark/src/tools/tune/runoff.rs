//! The leaders of a search, compared in full, in pairs.

use std::collections::VecDeque;

use kernelmark_core::record::{BenchResult, Comparison, Entry, Record, Stage, Trial, Verdict};

const MOST_FINALISTS: usize = 6;
/// Screening is rough, so a configuration within this factor of the best may really be the best.
const WITHIN: f64 = 1.06;

#[derive(Clone, Copy, PartialEq)]
pub enum Round {
    /// Two finalists meet, briefly.
    KnockOut,
    /// The champion meets the default, for longer.
    Final,
}

pub struct RunOff<'a> {
    pub record: &'a mut Record,
    /// The indices of this search's results.
    pub own: &'a [usize],
    /// Measures one result's configuration in a new worker, or compares two. `None` if interrupted.
    pub measure: &'a mut dyn FnMut(&[&BenchResult], Round) -> Option<Entry>,
    pub margin: f64,
}

impl RunOff<'_> {
    fn trial(&self, index: usize) -> &Trial {
        self.record.results[index].trial.as_ref().expect("a search's own results have trials")
    }

    fn update(&mut self, index: usize, change: impl FnOnce(&mut Trial)) {
        self.record.results[index].trial.as_mut().map(change);
    }

    fn speedup(&self, index: usize) -> f64 {
        self.trial(index).speedup.unwrap_or(0.0)
    }

    fn stands(&self, index: usize) -> bool {
        self.trial(index).stage != Stage::Rejected
    }

    /// Names a winner, unless no configuration is right. `None` if interrupted.
    pub fn run(&mut self) -> Option<()> {
        loop {
            let mut waiting = self.finalists();
            let Some(first) = waiting.pop_front() else { return Some(()) };
            let champion = self.knock_out(first, waiting)?;
            if self.stands(champion) {
                self.update(champion, |trial| trial.stage = Stage::Winner);
                return Some(());
            }
        }
    }

    /// The best first. The winners of an earlier search, or of its parts, are always among them.
    fn finalists(&mut self) -> VecDeque<usize> {
        let mut ranked: Vec<usize> =
            self.own.iter().copied().filter(|index| self.stands(*index)).collect();
        ranked.sort_by(|a, b| self.speedup(*b).total_cmp(&self.speedup(*a)));
        let is_finalist = |(rank, index): &(usize, usize)| {
            let stage = self.trial(*index).stage;
            let is_near = WITHIN * self.speedup(*index) >= self.speedup(ranked[0])
                && (stage != Stage::Dropped || *rank == 0);
            stage == Stage::Winner || (*rank < MOST_FINALISTS && is_near)
        };
        let finalists =
            ranked.iter().copied().enumerate().filter(is_finalist).map(|pair| pair.1).collect();
        for index in ranked {
            if matches!(self.trial(index).stage, Stage::Winner | Stage::Tied | Stage::Finalist) {
                self.update(index, |trial| trial.stage = Stage::Measured);
            }
        }
        let Record { results, comparisons, .. } = &mut *self.record;
        comparisons
            .retain(|comparison| self.own.iter().all(|index| results[*index].id != comparison.a));
        finalists
    }

    fn knock_out(&mut self, mut champion: usize, mut waiting: VecDeque<usize>) -> Option<usize> {
        // Noise could otherwise hand the lead round a circle for ever.
        let mut rematches = waiting.len();
        while let Some(challenger) = waiting.pop_front() {
            let Some((speedup, verdict)) = self.compare(champion, challenger, Round::KnockOut)?
            else {
                champion = if self.stands(champion) { champion } else { challenger };
                continue;
            };
            let base = self.speedup(champion);
            self.update(challenger, |trial| trial.speedup = Some(base * speedup));
            let mut loser = challenger;
            if speedup > 1.0 + self.margin {
                // A tie with the old champion says nothing of the new.
                for tied in self
                    .own
                    .iter()
                    .copied()
                    .filter(|index| self.trial(*index).stage == Stage::Tied)
                    .collect::<Vec<_>>()
                {
                    self.update(tied, |trial| trial.stage = Stage::Finalist);
                    waiting.extend((rematches > 0).then_some(tied));
                    rematches = rematches.saturating_sub(1);
                }
                loser = std::mem::replace(&mut champion, challenger);
            }
            let is_decided = matches!(verdict, Verdict::Faster | Verdict::Slower);
            self.update(loser, |trial| {
                trial.stage = if is_decided { Stage::Finalist } else { Stage::Tied }
            });
        }
        self.confirm(champion)
    }

    /// Returns the default, unless the champion beats it in a new comparison. The champion was picked
    /// as the best of many, so its earlier figures flatter it. Whichever is returned has been
    /// measured in full at least once.
    fn confirm(&mut self, champion: usize) -> Option<usize> {
        let is_default = |index: &usize| self.trial(*index).is_default && self.stands(*index);
        let default = self.own.iter().copied().find(is_default);
        if let Some(default) = default.filter(|it| *it != champion && self.stands(champion)) {
            match self.compare(default, champion, Round::Final)? {
                Some((speedup, verdict)) => {
                    let base = self.speedup(champion);
                    self.update(default, |trial| trial.speedup = Some(base / speedup));
                    return Some(self.settle(default, champion, verdict));
                }
                None if !self.stands(champion) => return Some(champion),
                None => {}
            }
        }
        let id = &self.record.results[champion].id;
        if !self.record.comparisons.iter().any(|it| it.a == *id || it.b == *id) {
            let entry = (self.measure)(&[&self.record.results[champion]], Round::Final)?;
            entry.results.into_iter().for_each(|result| self.replace(champion, result));
        }
        Some(champion)
    }

    /// Gives the loser of the final its stage, and returns the winner.
    fn settle(&mut self, default: usize, champion: usize, verdict: Verdict) -> usize {
        let (winner, loser, stage) = match verdict {
            Verdict::Faster => (champion, default, Stage::Finalist),
            Verdict::Slower => (default, champion, Stage::Finalist),
            _ => (default, champion, Stage::Tied),
        };
        self.update(loser, |trial| trial.stage = stage);
        winner
    }

    /// B's speed-up and the verdict, unless one of the two has now failed.
    fn compare(&mut self, a: usize, b: usize, round: Round) -> Option<Option<(f64, Verdict)>> {
        let Entry { results, finding, .. } =
            (self.measure)(&[&self.record.results[a], &self.record.results[b]], round)?;
        let finding = finding.unwrap_or_default();
        for (index, result) in [a, b].into_iter().zip(results) {
            // One that was only stopped by the other's failure keeps what it had.
            if result.median_ns.is_some() || result.status.is_accused() || result.status.is_broken()
            {
                self.replace(index, result);
            }
        }
        let figures = finding.speedup.map(|speedup| (speedup, finding.verdict));
        if figures.is_some() {
            let comparison =
                Comparison::new(&self.record.results[a], &self.record.results[b], finding);
            self.record.comparisons.push(comparison);
        }
        Some(figures)
    }

    fn replace(&mut self, index: usize, result: BenchResult) {
        let old = std::mem::replace(&mut self.record.results[index], result);
        let new = &mut self.record.results[index];
        (new.id, new.machine, new.request, new.trial) =
            (old.id, old.machine, old.request, old.trial);
        if new.median_ns.is_none() {
            let id = new.id.clone();
            self.update(index, |trial| (trial.stage, trial.speedup) = (Stage::Rejected, None));
            self.record.comparisons.retain(|comparison| comparison.a != id && comparison.b != id);
        }
    }
}
