//! Where in an output a kernel went wrong.

use serde::{Deserialize, Serialize};

/// An output as a coarse grid, with the share of wrong values in each cell.
///
/// The output's last side runs across, and all its other sides run down.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct ErrorMap {
    /// The output's name.
    pub tensor: String,
    /// Its rows and columns.
    pub size: [usize; 2],
    /// The rows and columns that one cell covers. The last cells may cover fewer.
    pub cell: [usize; 2],
    /// A string for each row of cells. In it `.` is a right cell, `?` one that was not compared, and
    /// `1` to `9` the ninths of the compared values that are wrong, rounded up.
    pub cells: Vec<String>,
}

/// Counts wrong values by cell.
#[derive(Debug)]
pub(crate) struct ErrorCounts {
    size: [usize; 2],
    cell: [usize; 2],
    /// It stays empty until a value is wrong, since most outputs have none.
    wrong: Vec<u64>,
}

impl ErrorCounts {
    const MOST_CELLS: usize = 64;

    pub fn new(shape: &[usize]) -> Self {
        let (cols, others) = shape.split_last().unwrap_or((&1, &[]));
        let size = [others.iter().product(), *cols];
        // Tiles are nearly always powers of two, and so line up with the cells.
        let cell = size.map(|side| side.div_ceil(Self::MOST_CELLS).next_power_of_two());
        Self { size, cell, wrong: Vec::new() }
    }

    fn cell_of(&self, index: usize) -> usize {
        let (row, col) = (index / self.size[1], index % self.size[1]);
        row / self.cell[0] * Self::MOST_CELLS + col / self.cell[1]
    }

    pub fn add(&mut self, index: usize) {
        let cell = self.cell_of(index);
        self.wrong.resize(Self::MOST_CELLS.pow(2), 0);
        self.wrong[cell] += 1;
    }

    /// The map, if a value is wrong and all were compared.
    pub fn map(&self, tensor: &str) -> Option<ErrorMap> {
        let side =
            |axis: usize, at: usize| self.cell[axis].min(self.size[axis] - at * self.cell[axis]);
        self.drawn(tensor, |row, col| (side(0, row) * side(1, col)) as u64)
    }

    /// The same if only the values at these indices were compared.
    pub fn map_of(&self, tensor: &str, compared: impl Iterator<Item = usize>) -> Option<ErrorMap> {
        let mut counts = vec![0; Self::MOST_CELLS.pow(2)];
        compared.for_each(|index| counts[self.cell_of(index)] += 1);
        self.drawn(tensor, |row, col| counts[row * Self::MOST_CELLS + col])
    }

    fn drawn(&self, tensor: &str, compared: impl Fn(usize, usize) -> u64) -> Option<ErrorMap> {
        let Self { size, cell, .. } = *self;
        let sign = |row, col| match (self.wrong[row * Self::MOST_CELLS + col], compared(row, col)) {
            (_, 0) => '?',
            (0, _) => '.',
            (wrong, all) => char::from(b'0' + (9 * wrong).div_ceil(all).min(9) as u8),
        };
        let line = |row| (0..size[1].div_ceil(cell[1])).map(|col| sign(row, col)).collect();
        let cells = || (0..size[0].div_ceil(cell[0])).map(line).collect();
        (!self.wrong.is_empty()).then(|| ErrorMap {
            tensor: tensor.to_owned(),
            size,
            cell,
            cells: cells(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::ErrorCounts;

    #[test]
    fn a_cell_shows_its_share_of_what_was_compared() {
        let mut counts = ErrorCounts::new(&[1, 2, 129]);
        assert_eq!(counts.map("out"), None);
        [0, 128, 129 + 4, 129 + 5].into_iter().for_each(|index| counts.add(index));
        let map = counts.map("out").unwrap();
        assert_eq!((map.size, map.cell), ([2, 129], [1, 4]));
        assert_eq!(map.cells, [format!("3{}9", ".".repeat(31)), format!(".5{}", ".".repeat(31))]);
        let sampled = counts.map_of("out", [0, 4].into_iter()).unwrap();
        assert!(sampled.cells[0].starts_with("9.??"), "{sampled:?}");
    }
}
