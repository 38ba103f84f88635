//! Scripted arms on a scripted clock, so that the statistics can be tested exactly.

use std::cell::{Cell, RefCell};
use std::time::Duration;

use kernelmark_core::arm::{Arm, Checked, Traits};
use kernelmark_core::check::Probe;
use kernelmark_core::device::{Cache, Clock, ThreadPool};
use kernelmark_core::random::Random;
use kernelmark_core::sampler::{self, Outcome, Pairing};
use kernelmark_core::{BenchOptions, CompareOptions, Result};

/// What the arms of one test share: the time, a source of noise, and the order they ran in.
pub struct World {
    pub now_ns: Cell<f64>,
    /// When the last wait for an arm's threads ended.
    pub rested_ns: Cell<f64>,
    pub log: RefCell<Vec<(char, bool)>>,
    /// The calls since the caches were evicted, while one eviction is shared.
    pub cold_calls: Cell<Option<u64>>,
    /// How many samples had been taken at each check on new contents.
    pub checks: RefCell<Vec<usize>>,
    random: RefCell<Random>,
}

impl World {
    pub fn new(seed: u64) -> Self {
        Self {
            now_ns: Cell::new(0.0),
            rested_ns: Cell::new(f64::NEG_INFINITY),
            log: RefCell::default(),
            cold_calls: Cell::new(None),
            checks: RefCell::default(),
            random: RefCell::new(Random::new(seed, &[1])),
        }
    }

    /// A factor within `reach` of 1.
    pub fn jitter(&self, reach: f64) -> f64 {
        1.0 + reach * f64::from(self.random.borrow_mut().signed())
    }

    pub fn one_in(&self, odds: usize) -> bool {
        self.random.borrow_mut().below(odds) == 0
    }

    pub fn ms(&self) -> f64 {
        self.now_ns.get() / 1e6
    }

    /// An arm whose calls each take what `call_ns` says when a sample starts.
    pub fn arm<'a>(&'a self, name: char, call_ns: impl FnMut() -> f64 + 'a) -> Fake<'a> {
        let traits = Traits {
            clock: Clock::Host,
            step_ns: 1.0,
            cache: Cache::Warm,
            max_calls: u64::MAX,
            ramp: Duration::ZERO,
            family_rounds: 0,
            is_renewable: false,
        };
        Fake {
            world: self,
            name,
            call_ns: Box::new(call_ns),
            traits,
            untimed_ns: 0.0,
            rest_ns: 0.0,
            unusable_every: usize::MAX,
            samples: 0,
            luck: 1.0,
            can_relocate: false,
            pool: None,
            cold_copies: 0,
            check_ns: 0.0,
        }
    }

    pub fn measure(&self, mut arm: Fake, options: &BenchOptions) -> Outcome {
        sampler::measure(&mut arm, options, &|| Duration::from_nanos(self.now_ns.get() as u64))
    }

    pub fn compare<'a>(
        &self,
        mut a: Fake<'a>,
        mut b: Fake<'a>,
        options: &CompareOptions,
    ) -> Pairing {
        let order = self.random.borrow_mut().next_u64();
        sampler::compare([&mut a, &mut b], options, order, &|| {
            Duration::from_nanos(self.now_ns.get() as u64)
        })
    }
}

pub struct Fake<'a> {
    world: &'a World,
    name: char,
    call_ns: Box<dyn FnMut() -> f64 + 'a>,
    pub traits: Traits,
    /// Spent before each sample, as evicting the caches is.
    pub untimed_ns: f64,
    /// How long its threads take to fall asleep.
    pub rest_ns: f64,
    pub unusable_every: usize,
    samples: usize,
    /// How kind this process's addresses are.
    pub luck: f64,
    pub can_relocate: bool,
    pub pool: Option<ThreadPool>,
    /// The calls that one eviction can serve.
    pub cold_copies: u64,
    pub check_ns: f64,
}

impl Arm for Fake<'_> {
    fn traits(&self) -> Traits {
        self.traits
    }

    fn sample(&mut self, calls: u64, after_switch: bool) -> Result<Option<f64>> {
        self.world.log.borrow_mut().push((self.name, after_switch));
        self.samples += 1;
        let earlier = self.world.cold_calls.get().filter(|it| it + calls <= self.cold_copies);
        self.world.cold_calls.set(earlier);
        let evicts = earlier.is_none_or(|earlier| earlier == 0);
        let start = self.world.now_ns.get() + if evicts { self.untimed_ns } else { 0.0 };
        let end = start + (self.call_ns)() * self.luck * calls as f64;
        self.world.now_ns.set(end);
        self.world.cold_calls.set(earlier.map(|earlier| earlier + calls));
        let ticks = |ns: f64| (ns / self.traits.step_ns).floor();
        Ok((!self.samples.is_multiple_of(self.unusable_every))
            .then(|| (ticks(end) - ticks(start)) * self.traits.step_ns))
    }

    fn rest(&mut self) -> Result<()> {
        if self.rest_ns > 0.0 {
            self.world.now_ns.set(self.world.now_ns.get() + self.rest_ns);
            self.world.rested_ns.set(self.world.now_ns.get());
        }
        Ok(())
    }

    fn check(&mut self, probe: Probe) -> Result<Option<Checked>> {
        if let Probe::Fresh(_) = probe {
            self.world.now_ns.set(self.world.now_ns.get() + self.check_ns);
            self.world.checks.borrow_mut().push(self.world.log.borrow().len());
        }
        Ok(None)
    }

    fn usable_batch(&mut self, calls: u64) -> Result<u64> {
        self.world.cold_calls.set(None);
        Ok(calls)
    }

    fn thread_pool(&self) -> Option<ThreadPool> {
        self.pool
    }

    fn hand_over(&mut self) -> Result<()> {
        Ok(())
    }

    fn share_next_eviction(&mut self) -> Result<u64> {
        self.world.cold_calls.set(Some(0));
        Ok(self.cold_copies)
    }

    fn can_relocate(&self) -> bool {
        self.can_relocate
    }

    fn relocate(&mut self, _call_ns: f64) -> Result<()> {
        self.renew()
    }

    fn renew(&mut self) -> Result<()> {
        self.luck = self.world.jitter(0.03);
        Ok(())
    }
}
