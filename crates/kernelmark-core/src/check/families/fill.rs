//! Drawing the values of a family.

use super::lines::{Lines, Place, Places};
use super::{Family, Part};
use crate::random::Random;
use crate::{Result, Tensor, TensorSpec, parallel};

/// From the first number to the second.
pub(super) type Span = (f32, f32);

/// A family with its numbers chosen for one tensor.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Fill {
    pub family: Family,
    pub shape: Shape,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Shape {
    Uniform(Span),
    /// The plain contents times a factor.
    Scaled(f32),
    /// One value for each line.
    Constant(Span),
    /// Every other line is zeros, from the first.
    ZeroLines(Span),
    Spike {
        place: Place,
        height: Span,
        rest: Span,
    },
    /// About one element in `rarity`, and one at least in each line, is in either of the `ends`.
    Outliers {
        ends: [Span; 2],
        rarity: usize,
        rest: Span,
    },
    /// Zeros, but for stretches of `run` places that differ from line to line and together cover all.
    Sparse {
        ends: [Span; 2],
        run: usize,
    },
    /// The last of `every` so many lines is zeros, but for one value.
    LoneInLastLine {
        every: usize,
        value: f32,
        rest: Span,
    },
    /// The part's direction, times from half of this size to all of it.
    Along(f32),
    /// A few evenly spaced values.
    Grid {
        first: f32,
        step: f32,
        levels: usize,
    },
    /// A few plain lines, each many times over.
    RepeatedLines(Span),
    /// For an integer type: each element is drawn from these two spans, ends included.
    Integers([[i64; 2]; 2]),
    /// For an integer type: a few values from this span, each many times over.
    FewIntegers([i64; 2]),
}

/// How many lines differ under [`Shape::RepeatedLines`]. A kernel that reads the wrong line goes
/// unseen in one case of so many.
pub(super) const DISTINCT_LINES: usize = 31;

fn draw((low, high): Span, random: &mut Random) -> f32 {
    (low / 2.0 + high / 2.0 + (high / 2.0 - low / 2.0) * random.signed()).clamp(low, high)
}

fn draw_integer([least, most]: [i64; 2], random: &mut Random) -> i64 {
    let count = u128::from(most.abs_diff(least)) + 1;
    least.wrapping_add_unsigned(((u128::from(random.next_u64()) * count) >> 64) as u64)
}

/// A tensor whose lines take the fills of `part` in turn.
pub(super) fn tensor(
    spec: &TensorSpec,
    part: &Part,
    plain: &[f32],
    mut random: Random,
) -> Result<Tensor> {
    let elements = spec.elements();
    let spans = match part.fills[0].shape {
        Shape::Integers(spans) => spans.to_vec(),
        Shape::FewIntegers(span) => (0..3).map(|_| [draw_integer(span, &mut random); 2]).collect(),
        _ => {
            let mut values = vec![0.0; elements];
            Filler::new(part, plain, random).fill(&part.fills, &mut values);
            return Ok(Tensor::new(spec.shape.clone(), values)?.into_dtype(spec.dtype));
        }
    };
    // Each span has its turn in the first few elements, so that even a tiny tensor has them all.
    let element = |index: usize| match spans.get(index) {
        Some(span) => span[index % 2],
        None => draw_integer(spans[random.below(spans.len())], &mut random),
    };
    Tensor::of_integers(spec.shape.clone(), spec.dtype, (0..elements).map(element).collect())
}

/// Lines that are columns are placed this many at a time, to write whole cache lines.
const TOGETHER: usize = 16;

struct Filler<'a> {
    lines: Lines,
    places: Places,
    plain: &'a [f32],
    direction: &'a [f32],
    seed: u64,
    random: Random,
}

impl<'a> Filler<'a> {
    fn new(part: &'a Part, plain: &'a [f32], mut random: Random) -> Self {
        let (lines, direction) = (part.lines, &part.direction[..]);
        let (places, seed) = (Places::new(lines, random.next_u64()), random.next_u64());
        Self { lines, places, plain, direction, seed, random }
    }

    fn fill(&self, fills: &[Fill], values: &mut [f32]) {
        /// A thread draws about this many values at a time, from a stream of their own.
        const BAND: usize = 1 << 22;
        let (Lines { len, stride, count, .. }, elements) = (self.lines, values.len());
        let height = (BAND / len).max(1).next_multiple_of(TOGETHER);
        let bands: Vec<usize> = (0..count).step_by(height).collect();
        let draw = |first: &usize| {
            let mut random = self.random.after(((first / height) as u64) << 40);
            let mut drawn = vec![0.0; (height * len).min(elements - first * len)];
            for (line, values) in (*first..).zip(drawn.chunks_mut(len)) {
                let start = line / stride * len * stride + line % stride;
                self.line(fills[line % fills.len()].shape, line, start, values, &mut random);
            }
            drawn
        };
        parallel::for_each(&bands, 4.0 * elements as f64, draw, |first, drawn| {
            self.place(*first, &drawn, values);
        });
    }

    /// Puts the lines from `first` on, which lie one after another in `drawn`, where they belong.
    fn place(&self, mut first: usize, mut drawn: &[f32], values: &mut [f32]) {
        let Lines { len, stride, .. } = self.lines;
        if stride == 1 {
            return values[first * len..][..drawn.len()].copy_from_slice(drawn);
        }
        while !drawn.is_empty() {
            let (left, matrix) = (first % stride, first / stride * len * stride);
            let width = TOGETHER.min(stride - left).min(drawn.len() / len);
            for (place, row) in values[matrix..][..len * stride].chunks_mut(stride).enumerate() {
                (0..width).for_each(|col| row[left + col] = drawn[col * len + place]);
            }
            (first, drawn) = (first + width, &drawn[width * len..]);
        }
    }

    /// The values of the line whose first element is at `start`.
    fn line(
        &self,
        shape: Shape,
        line: usize,
        start: usize,
        values: &mut [f32],
        random: &mut Random,
    ) {
        let len = values.len();
        match shape {
            Shape::ZeroLines(_) if line.is_multiple_of(2) => values.fill(0.0),
            Shape::LoneInLastLine { every, value, .. } if (line + 1).is_multiple_of(every) => {
                values.fill(0.0);
                values[random.below(len)] = value;
            }
            Shape::Uniform(span)
            | Shape::ZeroLines(span)
            | Shape::LoneInLastLine { rest: span, .. } => values.fill_with(|| draw(span, random)),
            Shape::Scaled(factor) => {
                let plain = self.plain[start..].iter().step_by(self.lines.stride);
                values.iter_mut().zip(plain).for_each(|(value, plain)| *value = factor * plain);
            }
            Shape::Constant(span) => values.fill(draw(span, random)),
            Shape::Spike { place, height, rest } => {
                values.fill_with(|| draw(rest, random));
                for at in self.places.of(place, line) {
                    values[at.min(len - 1)] = draw(height, random);
                }
            }
            Shape::Outliers { ends, rarity, rest } => {
                values.fill_with(|| draw(rest, random));
                for _ in 0..len.div_ceil(rarity) {
                    values[random.below(len)] = draw(ends[usize::from(random.coin())], random);
                }
            }
            Shape::Sparse { ends, run } => {
                let period = self.lines.period();
                values.fill(0.0);
                let stretches = values.chunks_mut(run).skip(line % period).step_by(period);
                for (number, stretch) in stretches.enumerate() {
                    // The products of the two operands then cancel, and leave a narrow tolerance.
                    let end = ends[if run == 1 { line } else { number } % 2];
                    stretch.fill_with(|| draw(end, random));
                }
            }
            Shape::Along(size) => {
                let size = draw((size / 2.0, size), random);
                values.iter_mut().zip(self.direction).for_each(|(value, x)| *value = size * x);
            }
            Shape::Grid { first, step, levels } => {
                values.fill_with(|| first + step * random.below(levels) as f32)
            }
            Shape::RepeatedLines(span) => {
                let which = if line < DISTINCT_LINES { line } else { random.below(DISTINCT_LINES) };
                let mut own = Random::new(self.seed, &[which as u64]);
                values.fill_with(|| draw(span, &mut own));
            }
            Shape::Integers(_) | Shape::FewIntegers(_) => unreachable!("integers have no lines"),
        }
    }
}
