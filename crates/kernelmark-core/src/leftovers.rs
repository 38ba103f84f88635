//! Making an allocator hand out addresses at random.

use std::hint::black_box;

use crate::random::{Random, fresh_seed};

const MOST_KEPT: usize = 12;

/// Things that have been moved away from. An allocator hands freed memory straight back, so these
/// are kept for a while, with padding of random sizes, and freed in random order.
pub struct Leftovers<T> {
    kept: Vec<(T, Vec<u8>)>,
    random: Random,
}

impl<T> Default for Leftovers<T> {
    fn default() -> Self {
        Self { kept: Vec::new(), random: Random::new(fresh_seed(), &[]) }
    }
}

impl<T> Leftovers<T> {
    pub fn keep(&mut self, old: T) {
        let padding = black_box(Vec::with_capacity(16 * (1 + self.random.below(512))));
        self.kept.push((old, padding));
        if self.kept.len() > MOST_KEPT {
            self.kept.swap_remove(self.random.below(self.kept.len()));
        }
    }
}
