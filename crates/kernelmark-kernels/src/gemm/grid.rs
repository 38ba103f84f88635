//! Cutting C into one rectangle for each thread.

use std::ops::Range;

use super::problem::{Problem, Rhs};
use super::tile::TILE_ROWS;
use crate::team::share;

/// Fetching a row of A or a column of B takes about as long as multiplying it by this many, and
/// twice that if it is transposed.
const FETCH: usize = 4;
/// Where two threads share a row of C, each one's prefetcher runs on into the other's lines. Each
/// pass over the row loses about the time of this many multiplications.
const SEAM: usize = 2560;
/// About the terms in a pass.
const DEPTH: usize = 512;

pub(super) struct Grid {
    /// C's rows and columns.
    size: [usize; 2],
    /// The rows and columns that rectangles are made of.
    pub grain: [usize; 2],
    down: usize,
    across: usize,
}

impl Grid {
    /// The grid of at most `threads` rectangles whose largest finishes soonest.
    #[inline]
    pub(super) fn new(threads: usize, problem: &Problem, grain: [usize; 2]) -> Self {
        let [m, n, _] = problem.shape();
        let [down, across] = if threads == 1 { [1, 1] } else { quickest(threads, problem, grain) };
        Self { size: [m, n], grain, down, across }
    }

    #[inline]
    pub(super) fn parts(&self) -> usize {
        self.down * self.across
    }

    /// Whether threads share rows of C.
    pub(super) fn has_seams(&self) -> bool {
        self.across > 1
    }

    /// About the height of a rectangle.
    pub(super) fn rows(&self) -> usize {
        self.size[0] / self.down
    }

    /// The rows and columns of a part. None is larger than the first.
    pub(super) fn rectangle(&self, part: usize) -> [Range<usize>; 2] {
        let Self { size: [m, n], grain, down, across } = *self;
        [share(m, grain[0], down, part / across), share(n, grain[1], across, part % across)]
    }

    /// The problem of a part's rectangle.
    pub(super) fn piece(&self, problem: &Problem, part: usize) -> Problem {
        let [rows, cols] = self.rectangle(part);
        problem.rectangle(rows, cols)
    }
}

fn quickest(threads: usize, problem: &Problem, grain: [usize; 2]) -> [usize; 2] {
    let [m, n, k] = problem.shape();
    let transposes_b = matches!(problem.b, Rhs::Plain(b) if !b.is_row_major());
    let [fetch_a, fetch_b] = [!problem.a.is_row_major(), transposes_b]
        .map(|transposes| if transposes { 2 * FETCH } else { FETCH });
    let grains = [m.div_ceil(grain[0]), n.div_ceil(grain[1])];
    (1..=threads.min(grains[0]).min(m.div_ceil(TILE_ROWS)))
        .map(|down| [down, (threads / down).min(grains[1])])
        .min_by_key(|&[down, across]| {
            let rows = (grains[0].div_ceil(down) * grain[0]).min(m);
            let cols = (grains[1].div_ceil(across) * grain[1]).min(n);
            let seam = if across > 1 { SEAM / k.min(DEPTH) } else { 0 };
            rows * (cols + seam + fetch_a) + cols * fetch_b
        })
        .unwrap_or([1, 1])
}
