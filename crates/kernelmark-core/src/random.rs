//! The seeded generator. A seed in a saved record must give the same inputs in every release,
//! so the stream is ours and a test pins it.

use std::hash::{BuildHasher, RandomState};

const STEP: u64 = 0x9e37_79b9_7f4a_7c15;

/// SplitMix64.
#[derive(Clone, Debug)]
pub struct Random(u64);

impl Random {
    /// The generator for one purpose, named by `path`, under the user's seed.
    pub fn new(seed: u64, path: &[u64]) -> Self {
        path.iter().fold(Self(seed), |mut parent, step| Self(parent.next_u64() ^ step))
    }

    pub fn next_u64(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(STEP);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ (mixed >> 31)
    }

    /// The generator as it will be after `draws` more numbers, so that threads can share a stream.
    pub fn after(&self, draws: u64) -> Self {
        Self(self.0.wrapping_add(STEP.wrapping_mul(draws)))
    }

    pub fn coin(&mut self) -> bool {
        self.next_u64() >> 63 == 1
    }

    /// A number in `0..bound`.
    pub fn below(&mut self, bound: usize) -> usize {
        ((u128::from(self.next_u64()) * bound as u128) >> 64) as usize
    }

    /// A number between -1 and 1 that uses every bit of its mantissa, however small it is.
    pub fn signed(&mut self) -> f32 {
        self.next_u64() as i64 as f32 * (1.0 / i64::MAX as f32)
    }
}

/// A seed that differs on every call. A verdict's guarantee rests on the order of its pairs being
/// unrelated to anything else.
pub fn fresh_seed() -> u64 {
    RandomState::new().hash_one(())
}

/// A hash that is stable across releases, for telling definitions and builds apart.
pub fn fingerprint(bytes: &[u8]) -> u64 {
    bytes.chunks(8).fold(bytes.len() as u64, |hash, chunk| {
        let mut word = [0; 8];
        word[..chunk.len()].copy_from_slice(chunk);
        Random(hash ^ u64::from_le_bytes(word)).next_u64()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stream_is_splitmix64() {
        let mut random = Random::new(0, &[]);
        assert_eq!(random.next_u64(), 0xe220_a839_7b1d_cdaf);
        assert_eq!(random.next_u64(), 0x6e78_9e6a_a1b9_65f4);
        assert_eq!(Random::new(0, &[]).after(2).next_u64(), random.next_u64());
    }

    #[test]
    fn paths_give_separate_streams() {
        let first = |path: &[u64]| Random::new(7, path).next_u64();
        assert_ne!(first(&[0, 1]), first(&[1, 0]));
        assert_eq!(first(&[0, 1]), first(&[0, 1]));
    }
}
