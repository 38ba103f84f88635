//! Evening out the threads of a product. Cores are seldom equally fast: one may share its units
//! with a busy hyperthread, or wake late.
//!
//! Each thread has a piece of its own. The strips of that piece's last slab depend on nothing but
//! the slabs before, so a thread that is done takes over half of those that another has left. Every
//! sum is cut at the same terms whoever computes it, which keeps the result's bits the same.

use std::ops::Range;

use super::blocked::Worker;
use super::plan::{Blocking, Panelwise};
use super::problem::Problem;
use super::profile::Stage;
use super::strip::strips;
use super::thin_edge::without_thin_edge;
use super::tile::TILE_ROWS;
use crate::backlog::Backlog;
use crate::simd::Simd;
use crate::team::Team;

/// The fewest cycles in a piece that repay looking at another core's backlog.
const LEAST_CYCLES: usize = 200_000;

/// Solves `piece(0)` to `piece(parts - 1)`, which are of about one size.
///
/// # Safety
/// The pieces are live, have no side of zero, and share no element of C.
pub(super) unsafe fn solve_pieces<S: Simd>(
    s: S,
    team: &mut Team,
    parts: usize,
    piece: impl Fn(usize) -> Problem + Sync,
) {
    let (capacity, largest) = (team.capacity, piece(0));
    let [m, n, _] = largest.shape();
    let balances = parts > 1
        && largest.cycles::<S>() >= LEAST_CYCLES
        && Panelwise::new::<S>(&largest, capacity).is_none()
        && m.saturating_mul(n) <= Backlog::MOST_TASKS;
    let job = |team: &mut Team| {
        team.run_with_backlogs(parts, |part, scratch, backlogs| {
            let (own, began) = (piece(part), scratch.tally.begin());
            let mut worker = Worker { s, capacity, scratch };
            // SAFETY: the caller's promise, and a backlog gives each of its strips to one thread.
            unsafe {
                if balances {
                    worker.multiply_thin_edge(&own);
                    let rest = without_thin_edge::<S>(&own, capacity);
                    worker.multiply_blocks(
                        &rest,
                        &Blocking::new::<S>(&rest, capacity),
                        Some(&backlogs[part]),
                    );
                    for other in others(part, parts) {
                        worker.help(
                            &without_thin_edge::<S>(&piece(other), capacity),
                            &backlogs[other],
                        );
                    }
                } else {
                    worker.multiply(&own);
                }
            }
            scratch.tally.end(began, Stage::Macro, 1, own.flops());
        })
    };
    if balances { team.with_level_scratch(parts, job) } else { job(team) }
}

/// The parts 1, 2, 4… further round: few enough not to disturb a large team, yet some of them are
/// far off, on cores that may be of another kind.
fn others(part: usize, parts: usize) -> impl Iterator<Item = usize> {
    (0..parts.next_power_of_two().ilog2()).map(move |power| (part + (1 << power)) % parts)
}

impl<S: Simd> Worker<'_, S> {
    /// # Safety
    /// `backlog` is that of the live `piece`.
    unsafe fn help(&mut self, piece: &Problem, backlog: &Backlog) {
        let blocking = Blocking::new::<S>(piece, self.capacity);
        let slab = blocking.last_slab(piece);
        let [m, n, _] = slab.shape();
        let per_block = m.div_ceil(TILE_ROWS);
        while let Some(taken) = backlog.take_last(|left| cut(left, per_block)) {
            let (first, last) = (taken.start, taken.end - 1);
            let row = |task: usize| strips(0..m).nth(task % per_block).unwrap_or(m..m);
            let cols =
                first / per_block * blocking.width..n.min((last / per_block + 1) * blocking.width);
            let rectangle = slab.rectangle(row(first).start..row(last).end, cols);
            // SAFETY: the owner has finished the earlier slabs, and stops short of these strips.
            unsafe { self.multiply_blocks(&rectangle, &blocking, None) };
        }
    }
}

/// Where about the last half of the strips that are `left` begins, moved so that they make a
/// rectangle: either whole blocks, or some strips of one.
fn cut(left: Range<usize>, per_block: usize) -> usize {
    let half = left.end - left.len() / 2;
    let last_block = (left.end - 1) / per_block * per_block;
    if half >= last_block {
        half
    } else if left.end.is_multiple_of(per_block) {
        half.next_multiple_of(per_block)
    } else {
        last_block
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::caches::Capacity;
    use crate::gemm::problem::Rhs;
    use crate::scratch::Scratch;
    use crate::simd::{Token, with_simd};
    use crate::{Activation, GemmOptions, Isa, MatMut, MatRef};

    #[test]
    fn a_cut_takes_a_rectangle_and_leaves_the_owner_at_least_half() {
        for per_block in 1..6 {
            for (start, end) in (0..20).flat_map(|end| (0..end).map(move |start| (start, end))) {
                let at = cut(start..end, per_block);
                assert!(at <= end && 2 * (at - start) >= end - start);
                assert_eq!(at == end, end - start == 1);
                let is_whole_blocks = at.is_multiple_of(per_block) && end.is_multiple_of(per_block);
                assert!(at == end || is_whole_blocks || at / per_block == (end - 1) / per_block);
            }
        }
    }

    #[test]
    fn each_part_looks_at_a_few_others() {
        assert_eq!(others(1, 2).collect::<Vec<_>>(), [0]);
        assert_eq!(others(15, 17).collect::<Vec<_>>(), [16, 0, 2, 6, 14]);
    }

    /// With caches so small that the product has several slabs and blocks.
    fn product<S: Simd>(s: S, m: usize, is_helped: bool) -> Vec<f32> {
        let (n, k, capacity) = (150, 40, Capacity { l1: 256, l2: 4096, l3: 1 << 20 });
        let data: Vec<f32> =
            (0..m.max(k) * n).map(|i| (i * 37 % 101) as f32 / 33.0 - 1.5).collect();
        let mut c = data[..m * n].to_vec();
        let a = MatRef::new(&data[..m * k], k, m).unwrap().transposed();
        let b = MatRef::new(&data[..k * n], k, n).unwrap();
        let options =
            GemmOptions::default().beta(0.3).bias(&data[..n]).activation(Activation::Gelu);
        let out = MatMut::new(&mut c, m, n).unwrap();
        let problem = Problem::new(a, Rhs::Plain(b.view), [k, n], &out, &options).unwrap();
        let blocking = Blocking::new::<S>(&problem, capacity);
        let mut worker = Worker { s, capacity, scratch: &mut Scratch::default() };
        // SAFETY: the operands are borrowed until the end.
        unsafe {
            if is_helped {
                // An owner that stalls in the first strip of its last slab.
                let (slab, backlog) = (blocking.last_slab(&problem), Backlog::default());
                worker.multiply_blocks(&problem.terms(0..k - slab.a.cols), &blocking, None);
                backlog.open(n.div_ceil(blocking.width) * m.div_ceil(TILE_ROWS));
                worker.help(&problem, &backlog);
                assert_eq!([backlog.take_next(), backlog.take_next()], [true, false]);
                let first = slab.rectangle(strips(0..m).next().unwrap(), 0..blocking.width);
                worker.multiply_blocks(&first, &blocking, None);
            } else {
                worker.multiply_blocks(&problem, &blocking, None);
            }
        }
        c
    }

    #[test]
    fn strips_that_are_taken_over_get_the_same_bits() {
        for token in Isa::available().filter_map(Token::new) {
            for m in [5, 13, 27, 104] {
                with_simd!(token, |s| assert_eq!(
                    product(s, m, true),
                    product(s, m, false),
                    "{m} rows"
                ));
            }
        }
    }
}
