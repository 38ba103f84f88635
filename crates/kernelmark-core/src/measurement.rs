//! Samples, and the statistics of one set of them.

use std::fmt;

use crate::units::{count, time};

/// The times of one thing: at least one sample, each in nanoseconds per call.
#[derive(Clone, Debug, PartialEq)]
pub struct Measurement {
    samples: Vec<f64>,
    sorted: Vec<f64>,
    warnings: Vec<String>,
}

impl Measurement {
    /// The measurement with these samples, or `None` if there are none or one is not finite.
    pub fn new(samples_ns: Vec<f64>) -> Option<Self> {
        let is_sound = !samples_ns.is_empty() && samples_ns.iter().all(|sample| sample.is_finite());
        is_sound.then(|| Self {
            sorted: sorted(&samples_ns),
            samples: samples_ns,
            warnings: Vec::new(),
        })
    }

    pub(crate) fn with_warnings(self, warnings: Vec<String>) -> Self {
        Self { warnings, ..self }
    }

    /// The samples, in the order taken.
    pub fn samples_ns(&self) -> &[f64] {
        &self.samples
    }

    /// The shortest.
    pub fn min_ns(&self) -> f64 {
        self.quantile_ns(0.0)
    }

    /// The longest.
    pub fn max_ns(&self) -> f64 {
        self.quantile_ns(1.0)
    }

    /// The mean.
    pub fn mean_ns(&self) -> f64 {
        mean(&self.samples)
    }

    /// The median, interpolated.
    pub fn median_ns(&self) -> f64 {
        self.quantile_ns(0.5)
    }

    /// The quantile `q`, interpolated between samples, with `q` clamped to between 0 and 1.
    pub fn quantile_ns(&self, q: f64) -> f64 {
        quantile(&self.sorted, q)
    }

    /// Several quantiles, such as `[0.5, 0.2, 0.8]`.
    pub fn quantiles_ns<const N: usize>(&self, quantiles: [f64; N]) -> [f64; N] {
        quantiles.map(|q| self.quantile_ns(q))
    }

    /// Half the interquartile range, as a fraction of the median.
    pub fn spread(&self) -> f64 {
        let [low, median, high] = self.quantiles_ns([0.25, 0.5, 0.75]);
        if high == low { 0.0 } else { (high - low) / 2.0 / median }
    }

    /// Reasons to doubt the samples, each with its remedy.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }
}

impl fmt::Display for Measurement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (median, samples) = (time(self.median_ns()), count(self.samples.len(), "sample"));
        write!(f, "{median} ±{:.1}% ({samples})", 100.0 * self.spread())
    }
}

pub(crate) fn sorted(values: &[f64]) -> Vec<f64> {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted
}

/// Of one value or more, in rising order.
pub(crate) fn quantile(sorted: &[f64], q: f64) -> f64 {
    let position = if q.is_nan() { 0.0 } else { q.clamp(0.0, 1.0) * (sorted.len() - 1) as f64 };
    let (below, above) = (sorted[position.floor() as usize], sorted[position.ceil() as usize]);
    below + (above - below) * position.fract()
}

/// Of one value or more.
pub(crate) fn median(values: &[f64]) -> f64 {
    quantile(&sorted(values), 0.5)
}

pub(crate) fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

#[cfg(test)]
mod tests {
    use super::Measurement;

    #[test]
    fn quantiles_interpolate_and_clamp() {
        let measurement = Measurement::new(vec![40.0, 10.0, 30.0, 20.0]).unwrap();
        assert_eq!(measurement.samples_ns(), [40.0, 10.0, 30.0, 20.0]);
        assert_eq!(measurement.quantiles_ns([-1.0, 0.25, 0.5, 2.0]), [10.0, 17.5, 25.0, 40.0]);
        assert_eq!(
            (measurement.min_ns(), measurement.mean_ns(), measurement.spread()),
            (10.0, 25.0, 0.3)
        );
    }

    #[test]
    fn no_samples_is_no_measurement() {
        assert_eq!(Measurement::new(Vec::new()), None);
        assert_eq!(Measurement::new(vec![f64::NAN]), None);
    }
}
