//! What a GPU's sensors said while it was being timed.

use serde::{Deserialize, Serialize};

/// A GPU's most extreme readings while the samples were taken. Each is optional.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
#[non_exhaustive]
pub struct GpuPeak {
    /// The card's name.
    pub name: Option<String>,
    /// The highest, in degrees Celsius.
    pub temperature_c: Option<f64>,
    /// The highest, in watts.
    pub power_w: Option<f64>,
    /// The lowest and highest clock of the cores, in MHz.
    pub core_clock_mhz: Option<[f64; 2]>,
    /// The lowest and highest clock of the memory, in MHz.
    pub memory_clock_mhz: Option<[f64; 2]>,
    /// Each reason for which the card slowed itself down, such as `power cap`.
    pub throttle_reasons: Vec<String>,
    /// The samples taken while it did, as indices into the result's samples.
    pub throttled_samples: Vec<usize>,
}

impl GpuPeak {
    /// Widens these readings to cover `later` ones too.
    pub fn merge(&mut self, later: &Self) {
        let highest = |a: Option<f64>, b| a.into_iter().chain(b).reduce(f64::max);
        let widest = |a: Option<[f64; 2]>, b| {
            a.into_iter().chain(b).reduce(|a, b| [a[0].min(b[0]), a[1].max(b[1])])
        };
        self.name = self.name.take().or_else(|| later.name.clone());
        self.temperature_c = highest(self.temperature_c, later.temperature_c);
        self.power_w = highest(self.power_w, later.power_w);
        self.core_clock_mhz = widest(self.core_clock_mhz, later.core_clock_mhz);
        self.memory_clock_mhz = widest(self.memory_clock_mhz, later.memory_clock_mhz);
        for reason in &later.throttle_reasons {
            if !self.throttle_reasons.contains(reason) {
                self.throttle_reasons.push(reason.clone());
            }
        }
    }

    /// The parts of a one-line result.
    pub(crate) fn parts(&self) -> impl Iterator<Item = String> {
        let clock = |[low, high]: [f64; 2]| match low == high {
            true => format!("{high:.0} MHz"),
            false => format!("{low:.0}–{high:.0} MHz"),
        };
        let parts = [
            self.name.clone(),
            self.temperature_c.map(|degrees| format!("{degrees:.0} °C")),
            self.power_w.map(|watts| format!("{watts:.0} W")),
            self.core_clock_mhz.map(clock),
            (!self.throttled_samples.is_empty()).then(|| "throttled".to_owned()),
        ];
        parts.into_iter().flatten()
    }

    pub(crate) fn throttle_warning(&self, samples: usize) -> Option<String> {
        let (throttled, reasons) = (self.throttled_samples.len(), self.throttle_reasons.join(", "));
        let share = if throttled == samples { "every sample" } else { "some samples" };
        (throttled > 0).then(|| {
            format!("the GPU was throttled ({reasons}) during {share}; let it cool or idle, or compare kernels in pairs")
        })
    }
}
