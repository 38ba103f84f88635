//! From values to places on a chart, with ticks at round numbers.

/// What an axis counts, which decides where its ticks fall and how they read.
#[derive(Clone, Copy, PartialEq)]
pub enum Unit {
    Number,
    /// A size such as `m`, whose round numbers are the powers of two.
    Size,
    Bytes,
    Nanoseconds,
    Ratio,
}

/// Few enough for their labels to fit a phone.
const MOST_TICKS: usize = 6;

#[derive(Clone, Copy)]
pub struct Axis {
    pub low: f64,
    pub high: f64,
    is_log: bool,
    unit: Unit,
}

/// The least and greatest of the values that a logarithmic axis can show.
pub fn extent(values: impl IntoIterator<Item = f64>) -> Option<[f64; 2]> {
    let shown = values.into_iter().filter(|value| (1e-30..1e30).contains(value));
    shown.map(|value| [value; 2]).reduce(|a, b| [a[0].min(b[0]), a[1].max(b[1])])
}

impl Axis {
    /// A logarithmic axis with a little room around `values`.
    pub fn log(values: impl IntoIterator<Item = f64>, unit: Unit) -> Self {
        let [low, high] = extent(values).unwrap_or([1.0; 2]);
        let room = if low < high { (high / low).powf(0.05) } else { 2.0 };
        Self { low: low / room, high: high * room, is_log: true, unit }
    }

    pub fn from_zero(values: impl IntoIterator<Item = f64>, unit: Unit) -> Self {
        Self { low: 0.0, high: 1.1 * extent(values).map_or(1.0, |it| it[1]), is_log: false, unit }
    }

    /// Where `value` lies, from 0 to 100.
    pub fn at(&self, value: f64) -> f64 {
        let scale = |value: f64| if self.is_log { value.ln() } else { value };
        let share = (scale(value) - scale(self.low)) / (scale(self.high) - scale(self.low));
        100.0 * share.clamp(0.0, 1.0)
    }

    /// Each tick's place and label.
    pub fn ticks(&self) -> Vec<(f64, String)> {
        let is_binary = matches!(self.unit, Unit::Size | Unit::Bytes);
        let powers = |base: f64, multiples: &[f64]| -> Vec<f64> {
            let exponents = self.low.log(base).floor() as i32..=self.high.log(base).ceil() as i32;
            let all = exponents.flat_map(|it| multiples.iter().map(move |by| by * base.powi(it)));
            all.filter(|value| (self.low..=self.high).contains(value)).collect()
        };
        let ladders: Vec<(f64, &[f64])> = match (self.is_log, is_binary) {
            (false, _) => Vec::new(),
            (true, true) => [1, 2, 4, 5, 10, 20].map(|bits| (2f64.powi(bits), &[1.0][..])).into(),
            (true, false) => {
                let decades = [1, 2, 3, 6, 12].map(|digits| (10f64.powi(digits), &[1.0][..]));
                [(10.0, &[1.0, 2.0, 5.0][..]), (10.0, &[1.0, 3.0])]
                    .into_iter()
                    .chain(decades)
                    .collect()
            }
        };
        let mut ladders = ladders.into_iter().map(|(base, multiples)| powers(base, multiples));
        let values = ladders
            .find(|values| values.len() <= MOST_TICKS - usize::from(self.unit == Unit::Bytes))
            .filter(|it| it.len() > 2 || self.high > 8.0 * self.low);
        let values = values.unwrap_or_else(|| self.even_steps());
        values.into_iter().map(|value| (self.at(value), self.label(value))).collect()
    }

    fn even_steps(&self) -> Vec<f64> {
        let scale = if self.unit == Unit::Bytes {
            1024f64.powf(self.high.log(1024.0).floor())
        } else {
            1.0
        };
        let least = (self.high - self.low) / scale / MOST_TICKS as f64;
        let decade = 10f64.powf(least.log10().floor());
        let step = [1.0, 2.0, 5.0].map(|by| by * decade).into_iter().find(|step| *step > least);
        let step = scale * step.unwrap_or(10.0 * decade);
        let step = if self.unit == Unit::Size { step.max(1.0) } else { step };
        let steps = (0..MOST_TICKS).map(|index| ((self.low / step).ceil() + index as f64) * step);
        steps.filter(|value| *value <= self.high).collect()
    }

    fn label(&self, value: f64) -> String {
        let (base, suffixes): (f64, &[&str]) = match self.unit {
            Unit::Number if value >= 1e4 => (1e3, &["", "k", "M", "G", "T", "P"]),
            Unit::Size if value > 8192.0 && value % 1024.0 == 0.0 => {
                (1024.0, &["", "Ki", "Mi", "Gi"])
            }
            Unit::Number | Unit::Size => (1.0, &[""]),
            Unit::Bytes => (1024.0, &[" B", " KiB", " MiB", " GiB", " TiB"]),
            Unit::Nanoseconds => (1e3, &[" ns", " µs", " ms", " s"]),
            Unit::Ratio => (1.0, &["×"]),
        };
        let power = (0..suffixes.len()).rfind(|it| value >= base.powi(*it as i32)).unwrap_or(0);
        let digits = format!("{:.6}", value / base.powi(power as i32));
        format!("{}{}", digits.trim_end_matches('0').trim_end_matches('.'), suffixes[power])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn labels(axis: Axis) -> String {
        axis.ticks().into_iter().map(|tick| tick.1).collect::<Vec<_>>().join(", ")
    }

    #[test]
    fn ticks_are_few_and_round() {
        assert_eq!(labels(Axis::log([64.0, 1024.0], Unit::Size)), "64, 128, 256, 512, 1024");
        assert_eq!(labels(Axis::log([900.0, 2e6], Unit::Nanoseconds)), "1 µs, 10 µs, 100 µs, 1 ms");
        assert_eq!(labels(Axis::log([4096.0, 2e7], Unit::Bytes)), "4 KiB, 64 KiB, 1 MiB, 16 MiB");
        assert_eq!(labels(Axis::log([0.98, 1.02], Unit::Ratio)), "0.98×, 0.99×, 1×, 1.01×, 1.02×");
        assert_eq!(labels(Axis::from_zero([91.0], Unit::Number)), "0, 20, 40, 60, 80, 100");
    }

    #[test]
    fn any_values_give_a_usable_axis() {
        for values in [vec![], vec![0.0, -1.0], vec![5.0], vec![1e-300, 1e-29, 1e29, f64::INFINITY]]
        {
            for axis in
                [Axis::log(values.clone(), Unit::Number), Axis::from_zero(values, Unit::Bytes)]
            {
                let ticks = axis.ticks();
                assert!((1..=MOST_TICKS).contains(&ticks.len()), "{ticks:?}");
                assert!(ticks.iter().all(|tick| (0.0..=100.0).contains(&tick.0)), "{ticks:?}");
            }
        }
    }
}
