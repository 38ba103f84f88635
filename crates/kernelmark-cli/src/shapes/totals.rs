//! Telling the rows that sum a table up from those that are shapes.

use csv::StringRecord;

use super::whole_number;

pub struct Totals {
    is_key_column: Vec<bool>,
    /// By column, over the shapes so far.
    sums: Vec<f64>,
    rows: usize,
}

impl Totals {
    pub fn new(is_key_column: Vec<bool>) -> Self {
        Self { sums: vec![0.0; is_key_column.len()], is_key_column, rows: 0 }
    }

    /// A layer may be called `sum` or `mean`, so such a row must also have no shape, or the sum or
    /// the mean of those above it.
    pub fn is_summary(&mut self, row: &StringRecord) -> bool {
        let is_labelled = row.iter().any(|cell| {
            let cell = cell.to_lowercase();
            let mut words = cell.split(|c: char| !c.is_alphanumeric() && !"_.-".contains(c));
            words.any(|word| ["total", "sum", "mean", "average", "avg"].contains(&word))
        });
        let number = |cell: &str| whole_number(cell).map(|it| it as f64).or(cell.parse().ok());
        let sizes: Vec<(usize, f64)> = (row.iter().enumerate())
            .filter(|(column, _)| self.is_key_column.get(*column) == Some(&true))
            .filter_map(|(column, cell)| Some((column, number(cell)?)))
            .collect();
        let matches = |count: usize| {
            sizes.iter().all(|(at, size)| (self.sums[*at] / count as f64 - size).abs() < 1.0)
        };
        let sums_up = self.rows > 1 && (matches(1) || matches(self.rows));
        // A remark such as `12 layers in total` is on a shape, so the label must open its cell.
        let opens_with_total = row.iter().any(|cell| {
            let cell = cell.to_lowercase().replace(['*', ':', '('], " ");
            let words: Vec<&str> = cell.split_whitespace().take(2).collect();
            matches!(
                words[..],
                ["total" | "totals" | "subtotal" | "sub-total", ..] | ["grand", "total"]
            )
        });
        if opens_with_total || (is_labelled && sums_up) {
            return true;
        }
        sizes.iter().for_each(|(column, size)| self.sums[*column] += size);
        self.rows += 1;
        false
    }
}
