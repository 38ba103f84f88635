//! Each family's numbers, kept within what a tensor may hold.

use super::Family;
use super::fill::{Fill, Shape, Span};
use super::lines::Place;
use crate::TensorSpec;

/// The values of a real tensor. Each method gives a family's fill, unless there is no room for it.
#[derive(Clone, Copy)]
pub(super) struct Domain {
    pub plain: Span,
    low: f32,
    high: f32,
}

fn fill(family: Family, shape: Shape) -> Option<Fill> {
    Some(Fill { family, shape })
}

impl Domain {
    /// With `is_bounded`, the tensor's range is a promise. No magnitude passes `limit`.
    pub fn new(spec: &TensorSpec, is_bounded: bool, limit: f32) -> Self {
        let (low, high) = if is_bounded { spec.range } else { (f32::MIN, f32::MAX) };
        // Plain values all but never lie on an end, and a kernel may rely on that. A zero is too
        // useful to give up. The margin also keeps a value inside when its type rounds it.
        let share = (4.0 * spec.dtype.roundoff() as f32).clamp(1e-6, 0.25);
        let (low, high) = (low.max(-limit), high.min(limit));
        let margin = |end: f32| (share * end.abs()).min(high / 4.0 - low / 4.0);
        let (low, high) = (low + margin(low), high - margin(high));
        Self { plain: spec.range, low: low.min(high), high }
    }

    fn mirrored(self) -> Self {
        Self { plain: mirror(self.plain), low: -self.high, high: -self.low }
    }

    fn within(self, (low, high): Span) -> Span {
        (low.clamp(self.low, self.high), high.clamp(self.low, self.high))
    }

    fn has_zero(self) -> bool {
        self.low <= 0.0 && 0.0 <= self.high
    }

    /// The largest plain magnitude.
    pub fn reach(self) -> f32 {
        self.plain.0.abs().max(self.plain.1.abs())
    }

    pub fn large(self, size: f32) -> Option<Fill> {
        let (low, high) = self.within((-size, size));
        // Where the bounds are those of the plain values, these would be plain too.
        let is_new = (low - self.plain.0).abs() + (high - self.plain.1).abs() > self.reach() / 2.0;
        fill(Family::Large, Shape::Uniform((low, high))).filter(|_| is_new && low < high)
    }

    /// New plain values, twice as large.
    pub fn doubled(self) -> Fill {
        let span = self.within((2.0 * self.plain.0, 2.0 * self.plain.1));
        Fill { family: Family::Large, shape: Shape::Uniform(span) }
    }

    /// The top of the values up to `size`.
    fn top(self, size: f32) -> Span {
        let (_, top) = self.within((0.0, size));
        let width = if self.low < 0.0 && top > 0.0 { top / 2.0 } else { (top - self.low) / 8.0 };
        (top - width, top)
    }

    pub fn high(self, size: f32) -> Option<Fill> {
        let family = if size > 4.0 { Family::High } else { Family::OneSign };
        fill(family, Shape::Uniform(self.top(size)))
    }

    pub fn low(self, size: f32) -> Option<Fill> {
        let family = if size > 4.0 { Family::Low } else { Family::OneSign };
        fill(family, Shape::Uniform(mirror(self.mirrored().top(size))))
    }

    /// Plain in size, and well above zero.
    pub fn positive(self) -> Option<Fill> {
        let span = self.within((self.reach() / 4.0, self.reach()));
        fill(Family::OneSign, Shape::Uniform(span)).filter(|_| span.0 > 0.0)
    }

    /// Both ends of a range that is promised.
    pub fn ends(self) -> Option<Fill> {
        let near = self.high / 1024.0 - self.low / 1024.0;
        let ends = [(self.low, self.low + near), (self.high - near, self.high)];
        fill(Family::Ends, Shape::Outliers { ends, rarity: 1, rest: ends[0] })
    }

    pub fn large_mean(self, ratio: f32) -> Option<Fill> {
        let around = |domain: Self| {
            let top = domain.within((0.0, ratio + 1.0)).1;
            domain.within((top * (ratio - 1.0) / (ratio + 1.0), top))
        };
        let is_upward = self.high >= -self.low / 2.0;
        let span = if is_upward { around(self) } else { mirror(around(self.mirrored())) };
        fill(Family::LargeMean, Shape::Uniform(span))
    }

    /// The plain values times the power of two that makes them about this size.
    pub fn tiny(self, size: f32) -> Option<Fill> {
        let factor = size / self.reach().max(1.0).log2().floor().exp2();
        fill(Family::Tiny, Shape::Scaled(factor)).filter(|_| self.has_zero())
    }

    pub fn zeros(self) -> Option<Fill> {
        fill(Family::Zeros, Shape::Uniform((0.0, 0.0))).filter(|_| self.has_zero())
    }

    pub fn zero_lines(self) -> Option<Fill> {
        fill(Family::Zeros, Shape::ZeroLines(self.plain)).filter(|_| self.has_zero())
    }

    pub fn constant(self) -> Option<Fill> {
        fill(Family::Constant, Shape::Constant(self.within(self.plain)))
    }

    /// One value near `size` among far lower ones. With a negative `size`, among far higher ones.
    pub fn spike(self, place: Place, size: f32) -> Option<Fill> {
        let upward = |domain: Self| {
            let (height, (low, high)) = (domain.top(size.abs()), domain.within(domain.plain));
            let has_room = height.0 >= high + (high - low);
            (
                height,
                if has_room { (low, high) } else { (low, low + (height.0 - low).max(0.0) / 4.0) },
            )
        };
        let (height, rest) = match size > 0.0 {
            true => upward(self),
            false => {
                let (height, rest) = upward(self.mirrored());
                (mirror(height), mirror(rest))
            }
        };
        fill(Family::Spike(place), Shape::Spike { place, height, rest })
    }

    pub fn outliers(self, size: f32) -> Option<Fill> {
        let ends = [mirror(self.mirrored().top(size)), self.top(size)];
        let small = ends[0].0.abs().max(ends[1].1.abs()) / 64.0;
        let rest = self.within((self.plain.0.max(-small), self.plain.1.min(small)));
        fill(Family::Outliers, Shape::Outliers { ends, rarity: 128, rest })
            .filter(|_| rest.0 < rest.1)
    }

    /// The values that are not zero are near the ends of the plain ones, so that each counts.
    pub fn sparse(self, run: usize) -> Option<Fill> {
        let (low, high) = self.within(self.plain);
        let near = high / 64.0 - low / 64.0;
        let ends = [(low, low + near), (high - near, high)];
        fill(Family::Sparse, Shape::Sparse { ends, run }).filter(|_| self.has_zero())
    }

    /// Multiples of a direction that makes the next stage very low.
    pub fn along(self, size: f32) -> Option<Fill> {
        fill(Family::Low, Shape::Along(size.min(self.high)))
    }

    /// Values beyond `size`, which is the nearest to zero in each line.
    pub fn beyond(self, size: f32) -> Option<Fill> {
        let rest = (1.01 * size.abs(), 1.25 * size.abs());
        let (family, rest) =
            if size < 0.0 { (Family::Low, mirror(rest)) } else { (Family::High, rest) };
        let shape = Shape::Spike { place: Place::Odd, height: (size, size), rest };
        fill(family, shape)
            .filter(|_| self.within(rest) == rest && self.within((size, size)).0 == size)
    }

    /// Values within a tenth of `size`.
    pub fn around(self, size: f32) -> Option<Fill> {
        let span = (0.9 * size, 1.1 * size);
        fill(Family::OneSign, Shape::Uniform(span)).filter(|_| self.within(span) == span)
    }

    /// Plain lines, but the last of `every` so many is zeros with one `value`, which is very low.
    pub fn lone_in_last_line(self, every: usize, value: f32) -> Option<Fill> {
        let shape = Shape::LoneInLastLine { every, value, rest: self.plain };
        fill(Family::Low, shape).filter(|_| self.low <= value && self.has_zero())
    }

    /// A few multiples of a power of two, whose sums and products are exact.
    pub fn ties(self) -> Option<Fill> {
        let (low, high) = self.within(self.plain);
        let step = ((high - low) / 3.5).log2().floor().exp2();
        let first = (low / step).ceil() * step;
        let levels = ((high - first) / step).ceil() as usize;
        fill(Family::Ties, Shape::Grid { first, step, levels })
            .filter(|_| step.is_normal() && levels > 1)
    }
}

fn mirror((low, high): Span) -> Span {
    (-high, -low)
}

pub(super) const INTEGER_FAMILIES: usize = 5;

/// The families of an integer tensor: both ends, repeats, each end alone, and the top eighth, where
/// a narrow type first loses bits.
pub(super) fn of_integers(spec: &TensorSpec) -> Option<[Fill; INTEGER_FAMILIES]> {
    let [least, most] = super::super::contents::integer_span(spec)?;
    let [low, high] =
        [[least, least.saturating_add(1).min(most)], [most.saturating_sub(1).max(least), most]];
    let ends = |spans| Fill { family: Family::Ends, shape: Shape::Integers(spans) };
    let repeated = Fill { family: Family::Repeated, shape: Shape::FewIntegers([least, most]) };
    let top = [most.saturating_sub_unsigned(most.abs_diff(least) / 8), most];
    let top = Fill { family: Family::Ends, shape: Shape::Integers([top; 2]) };
    Some([ends([low, high]), repeated, ends([[least; 2]; 2]), ends([[most; 2]; 2]), top])
}
