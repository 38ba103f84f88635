//! A tensor as the lines that an operation sums or searches along, and the places in one.

use crate::random::Random;

/// Lines of `len` elements, which lie `stride` apart. The last line may be short.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Lines {
    pub len: usize,
    pub stride: usize,
    pub count: usize,
    /// Whether `stride` neighbouring lines have their spike at one place, so that it is a whole key.
    pub share_places: bool,
}

impl Lines {
    pub fn new(elements: usize, len: usize, stride: usize) -> Self {
        Self { len, stride, count: elements.div_ceil(len), share_places: false }
    }

    pub fn along_axis(shape: &[usize], axis: usize) -> Self {
        let stride = shape.iter().skip(axis + 1).product();
        Self::new(shape.iter().product(), shape.get(axis).copied().unwrap_or(1), stride)
    }

    pub fn rows(shape: &[usize]) -> Self {
        Self::along_axis(shape, shape.len().saturating_sub(1))
    }

    /// Short stretches, for a tensor whose elements do not meet each other.
    pub fn stretches(elements: usize) -> Self {
        Self::new(elements, (elements / 64).clamp(1, 64), 1)
    }

    /// How many rounds of [`Place::Sweep`] put a spike at every place.
    pub fn sweeps(self) -> usize {
        self.len.div_ceil(self.groups())
    }

    /// How far apart the values of a sparse line are, so that this many lines cover every place.
    pub fn period(self) -> usize {
        self.count.clamp(2, 32).min(self.len)
    }

    fn groups(self) -> usize {
        if self.share_places { self.count / self.stride } else { self.count }
    }
}

/// Where a line has its spike.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Place {
    First,
    Last,
    Odd,
    Edge,
    /// All four of those at once, which is enough for a sum.
    Several,
    /// Another place in each line, going on from where the rounds before this one stopped.
    Sweep(usize),
}

/// Chooses the places of spikes in one tensor.
pub(super) struct Places {
    lines: Lines,
    /// Both sides of the end of the first block and of the last whole one, for each likely size.
    edges: Vec<usize>,
    seed: u64,
}

impl Places {
    pub fn new(lines: Lines, seed: u64) -> Self {
        let len = lines.len;
        let blocks = (1..=12).map(|power| 1 << power).filter(|block| *block < len);
        let ends = blocks.flat_map(|block| [block, (len - 1) / block * block]).chain([len / 2]);
        let mut edges: Vec<usize> = ends.flat_map(|end| [end.saturating_sub(1), end]).collect();
        edges.sort_unstable();
        edges.dedup();
        Self { lines, edges, seed }
    }

    /// The places of one line's spikes. A single spike is given four times.
    pub fn of(&self, place: Place, line: usize) -> [usize; 4] {
        let Lines { len, stride, share_places, .. } = self.lines;
        let group = if share_places { line / stride } else { line };
        let mut random = Random::new(self.seed, &[group as u64]);
        let odd = (random.below(len.div_ceil(2)) * 2 + 1).min(len - 1);
        let edge = self.edges[(self.seed as usize % self.edges.len() + group) % self.edges.len()];
        [match place {
            Place::Several => return [0, len - 1, odd, edge],
            Place::First => 0,
            Place::Last => len - 1,
            Place::Odd => odd,
            Place::Edge => edge,
            Place::Sweep(round) => self.swept(round * self.lines.groups() + group),
        }; 4]
    }

    /// The edges come first, and then every other place in rising order.
    fn swept(&self, number: usize) -> usize {
        let number = number % self.lines.len;
        let Some(rest) = number.checked_sub(self.edges.len()) else { return self.edges[number] };
        self.edges.iter().fold(rest, |place, edge| place + usize::from(*edge <= place))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_sweeps_put_a_spike_at_every_place() {
        for (rows, len) in [(1, 1), (1, 2), (3, 7), (8, 1001), (70, 64)] {
            let lines = Lines::rows(&[rows, len]);
            let places = Places::new(lines, 5);
            let mut seen = vec![false; len];
            for (round, line) in (0..lines.sweeps() * rows).map(|n| (n / rows, n % rows)) {
                seen[places.of(Place::Sweep(round), line)[0]] = true;
            }
            assert!(!seen.contains(&false), "{rows} by {len}");
        }
    }
}
