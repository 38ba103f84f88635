//! An output against the right answer, and the words for what is wrong with it.

use crate::record::{Check, CheckKind, ErrorCounts};
use crate::reference::{Answer, Checksum, Estimate, TOLERANCE};
use crate::units::significant;
use crate::{Error, ErrorKind, Tensor};

/// The places of some elements.
struct Cluster {
    cols: usize,
    count: usize,
    rows: (usize, usize),
    columns: (usize, usize),
    cells: ErrorCounts,
}

impl Cluster {
    fn new(out: &Tensor) -> Self {
        let (cols, cells) =
            (out.shape().last().copied().unwrap_or(1), ErrorCounts::new(out.shape()));
        Self { cols, count: 0, rows: (usize::MAX, 0), columns: (usize::MAX, 0), cells }
    }

    fn add(&mut self, index: usize) {
        let widen = |(low, high): (usize, usize), at: usize| (low.min(at), high.max(at));
        self.count += 1;
        self.cells.add(index);
        self.rows = widen(self.rows, index / self.cols);
        self.columns = widen(self.columns, index % self.cols);
    }

    /// Such as `, all in row 32`, or nothing if they are all over.
    fn describe(&self, elements: usize) -> String {
        let row_count = elements / self.cols;
        let span = |noun: &str, (low, high): (usize, usize), len: usize| match high - low + 1 {
            width if width == len => None,
            1 => Some(format!("{noun} {low}")),
            _ => Some(format!("{noun}s {low} to {high}")),
        };
        let across = if row_count == 1 { "element" } else { "column" };
        let spans: Vec<String> = span("row", self.rows, row_count)
            .into_iter()
            .chain(span(across, self.columns, self.cols))
            .collect();
        match (spans.is_empty(), self.count) {
            (true, _) => String::new(),
            (false, 1) => format!(", in {}", spans.join(", ")),
            (false, _) => format!(", all in {}", spans.join(", ")),
        }
    }
}

pub(super) fn wrong(message: String, help: &str) -> Error {
    Error::new(ErrorKind::Wrong, message).with_help(help)
}

/// Judges one output, and notes the figures for the record in a [`Check`] as it goes.
pub(super) struct Judge<'a> {
    name: &'a str,
    out: &'a Tensor,
    cols: usize,
}

impl<'a> Judge<'a> {
    pub fn new(name: &'a str, out: &'a Tensor) -> Self {
        Self { name, out, cols: out.shape().last().copied().unwrap_or(1) }
    }

    /// `outputs`, with the tensor's name if it is not the usual one.
    fn outputs(&self) -> String {
        if self.name == "out" {
            "outputs".to_owned()
        } else {
            format!("outputs in `{}`", self.name)
        }
    }

    /// `is_unwritten` tells whether an element still holds what the harness put there.
    pub fn all_written(
        &self,
        is_unwritten: impl Fn(usize) -> bool,
        check: &mut Check,
    ) -> Result<(), Error> {
        let (values, outputs) = (self.out.values(), self.outputs());
        let unwritten = self.cluster(is_unwritten);
        let help = match unwritten.count {
            0 => return Ok(()),
            count if count == values.len() => {
                "write every output on every call; a kernel that reads them first must declare its `out_init`"
            }
            _ => "check the guards at the edges, where a size is not a multiple of the block",
        };
        check.error_map = unwritten.cells.map(self.name).map(Box::new);
        Err(wrong(
            format!(
                "{} of {} {outputs} were never written{}",
                unwritten.count,
                values.len(),
                unwritten.describe(values.len())
            ),
            help,
        ))
    }

    pub fn against_reference(&self, answer: &Answer, check: &mut Check) -> Result<(), Error> {
        let expected = match answer {
            Answer::Near(expected) => expected,
            Answer::Whole(spans) => {
                return self.integers(spans.iter().copied(), "are wrong", check);
            }
        };
        self.elements(expected.elements(), "are wrong", check)?;
        // Outside the known elements, only an answer that is finite wherever known must be finite.
        if expected.kind != CheckKind::Full
            && !expected.may_overflow
            && expected.elements().all(|(_, right)| self.stored(right.value).is_finite())
        {
            let values = self.out.values();
            let broken = self.cluster(|index| !values[index].is_finite());
            if broken.count > 0 {
                check.error_map = broken.cells.map(self.name).map(Box::new);
                let message = format!(
                    "{} of {} outputs are NaN or infinite{}",
                    broken.count,
                    values.len(),
                    broken.describe(values.len())
                );
                return Err(wrong(message, NOT_FINITE_HELP));
            }
        }
        self.checksums(&expected.checksums, check)
    }

    /// The file's values were rounded too, so the two may differ by both their errors.
    pub fn against_file(
        &self,
        answer: &Answer,
        file: &Tensor,
        check: &mut Check,
    ) -> Result<(), Error> {
        let differ = format!("differ from the given `{}`", self.name);
        let verdict = match answer {
            Answer::Near(expected) => {
                let elements = expected.elements().map(|(index, right)| {
                    (index, Estimate { value: file.values()[index].into(), unit: 2.0 * right.unit })
                });
                self.elements(elements, &differ, check)
            }
            Answer::Whole(spans) => {
                // Where the reference had a near tie, the file may have broken it either way.
                let given = file.integers().unwrap_or_default().iter().zip(spans);
                let spans = given.map(|(given, span)| {
                    if (span[0]..=span[1]).contains(given) { *span } else { [*given; 2] }
                });
                self.integers(spans, &differ, check)
            }
        };
        verdict.map_err(|error| {
            error.with_help(
                "the kernel agrees with the reference, so check that the case describes the file",
            )
        })
    }

    pub fn against_earlier(&self, earlier: &Tensor, unit: f64) -> Result<(), Error> {
        let right = earlier.values().iter().map(|value| Estimate { value: (*value).into(), unit });
        let mut unused = Check::new(CheckKind::Full);
        self.elements(right.enumerate(), "differ from an earlier call's", &mut unused)
    }

    /// See [`Answer::Whole`].
    pub fn admits([least, most]: [i64; 2], got: i64) -> bool {
        const NEAR: u64 = 8;
        let is_between = most.abs_diff(least) <= NEAR && (least..=most).contains(&got);
        is_between || [least, most].contains(&got) || [least, most] == Answer::ANY_INTEGER
    }

    fn cluster(&self, is_member: impl Fn(usize) -> bool) -> Cluster {
        let mut cluster = Cluster::new(self.out);
        (0..self.out.values().len())
            .filter(|index| is_member(*index))
            .for_each(|index| cluster.add(index));
        cluster
    }

    fn stored(&self, value: f64) -> f32 {
        self.out.dtype().round(value as f32)
    }

    fn integers(
        &self,
        spans: impl Iterator<Item = [i64; 2]>,
        are_wrong: &str,
        check: &mut Check,
    ) -> Result<(), Error> {
        let values = self.out.integers().unwrap_or_default();
        let (mut bad, mut first) = (Cluster::new(self.out), None);
        for (index, (got, [least, most])) in values.iter().zip(spans).enumerate() {
            if !Self::admits([least, most], *got) {
                bad.add(index);
                first.get_or_insert((self.place(index), got, least));
                check.note(got.abs_diff(least) as f64, f64::INFINITY);
            }
        }
        let Some((place, got, right)) = first else { return Ok(()) };
        check.error_map = bad.cells.map(self.name).map(Box::new);
        let (count, total, cluster) = (bad.count, values.len(), bad.describe(values.len()));
        let (outputs, name) = (self.outputs(), self.name);
        Err(wrong(
            format!(
                "{count} of {total} {outputs} {are_wrong}{cluster}; the first, {name}{place:?}, is {got} and should be {right}"
            ),
            "check the indexing and the rounding; a kernel that adds into its outputs must declare its `out_init`",
        ))
    }

    fn elements(
        &self,
        elements: impl Iterator<Item = (usize, Estimate)> + Clone,
        are_wrong: &str,
        check: &mut Check,
    ) -> Result<(), Error> {
        let values = self.out.values();
        let (mut checked, mut bad, mut largest_error) = (0, Cluster::new(self.out), 0.0f64);
        let mut worst = (0.0, 0, 0.0);
        // Unlike a `for` loop, this keeps each row's elements in a loop of their own.
        elements.clone().for_each(|(index, right)| {
            checked += 1;
            let got = values[index];
            // An undefined answer excuses anything, and an answer that overflows, its infinity.
            if right.value.is_nan() || (got.is_infinite() && got == self.stored(right.value)) {
                return;
            }
            let error = (f64::from(got) - right.value).abs();
            largest_error = if error > largest_error { error } else { largest_error };
            // Most elements are right and not the worst, which needs no division to tell.
            if error < f64::min(worst.0, 1.0) * TOLERANCE * right.unit {
                return;
            }
            let ratio = over_tolerance(error, right.unit);
            if ratio > 1.0 {
                bad.add(index);
            }
            if ratio > worst.0 {
                worst = (ratio, index, right.value);
            }
        });
        let (ratio, index, right) = worst;
        check.note(largest_error, ratio);
        if bad.count == 0 {
            return Ok(());
        }
        let compared = elements.map(|(index, _)| index);
        check.error_map = bad.cells.map_of(self.name, compared).map(Box::new);
        let (excess, help) = match ratio {
            f64::INFINITY => (String::new(), NOT_FINITE_HELP),
            _ => (
                format!(", {} times the tolerance away", ratio_text(ratio)),
                "check the indexing, the loop bounds and the formula",
            ),
        };
        let (count, cluster, place) = (bad.count, bad.describe(values.len()), self.place(index));
        let (got, right, sampled) =
            (values[index], right as f32, if checked < values.len() { " sampled" } else { "" });
        Err(wrong(
            format!(
                "{count} of {checked}{sampled} {} {are_wrong}{cluster}; the worst, {}{place:?}, is {got:?} and should be {right:?}{excess}",
                self.outputs(),
                self.name
            ),
            help,
        ))
    }

    fn checksums(&self, checksums: &[Checksum], check: &mut Check) -> Result<(), Error> {
        let (mut bad, mut column_sums) = (Vec::new(), (usize::MAX, Vec::new()));
        for checksum in checksums.iter().filter(|checksum| (checksum.sum.value as f32).is_finite())
        {
            let Checksum { start, step, len, .. } = *checksum;
            let sum = if step == 1 {
                self.out.values()[start..][..len].iter().map(|value| f64::from(*value)).sum()
            } else {
                let corner = start - start % step;
                if column_sums.0 != corner {
                    column_sums = (corner, self.column_sums(corner, len));
                }
                column_sums.1[start % step]
            };
            let error = (sum - checksum.sum.value).abs();
            let ratio = over_tolerance(error, checksum.sum.unit);
            check.note(0.0, ratio);
            bad.extend((ratio > 1.0).then_some((ratio, checksum)));
        }
        let worst = |is_row: bool| {
            bad.iter()
                .filter(|(_, sum)| (sum.step == 1) == is_row)
                .max_by(|a, b| a.0.total_cmp(&b.0))
        };
        let row = worst(true).map(|(_, sum)| format!("row {}", sum.start / self.cols));
        let column = worst(false).map(|(_, sum)| format!("column {}", sum.start % self.cols));
        let places: Vec<String> = row.into_iter().chain(column).collect();
        if places.is_empty() {
            return Ok(());
        }
        check.error_map =
            self.crossings(bad.iter().map(|(_, sum)| *sum)).map(self.name).map(Box::new);
        let message = format!(
            "{} of {} row and column sums are wrong; the worst are of {}",
            bad.len(),
            checksums.len(),
            places.join(" and ")
        );
        Err(wrong(message, "look where that row and column cross"))
    }

    /// Of the `rows` from the index `corner` on, in one pass through memory.
    fn column_sums(&self, corner: usize, rows: usize) -> Vec<f64> {
        let mut sums = vec![0.0; self.cols];
        for row in self.out.values()[corner..].chunks(self.cols).take(rows) {
            sums.iter_mut().zip(row).for_each(|(sum, value)| *sum += f64::from(*value));
        }
        sums
    }

    /// Where a row and a column whose sums are wrong cross, which is where the wrong values lie.
    fn crossings<'c>(&self, wrong: impl Iterator<Item = &'c Checksum>) -> ErrorCounts {
        let (rows, columns): (Vec<_>, Vec<_>) = wrong.partition(|sum| sum.step == 1);
        let mut counts = ErrorCounts::new(self.out.shape());
        for column in columns {
            let col = column.start % self.cols;
            let matrix = column.start - col..column.start - col + column.len * self.cols;
            let crossing = rows.iter().filter(|row| matrix.contains(&row.start));
            crossing.for_each(|row| counts.add(row.start + col));
        }
        counts
    }

    fn place(&self, mut index: usize) -> Vec<usize> {
        let mut place = vec![0; self.out.shape().len()];
        for (at, side) in place.iter_mut().zip(self.out.shape()).rev() {
            (*at, index) = (index % side, index / side);
        }
        place
    }
}

const NOT_FINITE_HELP: &str = "look for an overflow, such as an exponential with no maximum subtracted, or a read outside a tensor";

pub(super) fn over_tolerance(error: f64, unit: f64) -> f64 {
    match error / (TOLERANCE * unit) {
        _ if error == 0.0 => 0.0,
        ratio if ratio.is_nan() => f64::INFINITY,
        ratio => ratio,
    }
}

fn ratio_text(ratio: f64) -> String {
    if ratio < 1e6 { significant(ratio) } else { format!("{ratio:.0e}") }
}
