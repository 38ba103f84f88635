//! Durations, percentages, sizes and rates as people type and read them.

use std::time::Duration;

use crate::{Error, Result};

/// Long enough for any benchmark, and short enough that sums of durations cannot overflow.
pub const LONGEST: Duration = Duration::from_secs(7 * 24 * 3600);

/// Reads a duration such as `25ms` or `1.5s`.
pub fn parse_duration(text: &str) -> Result<Duration> {
    let number = text.trim().trim_end_matches(char::is_alphabetic);
    let unit = match &text.trim()[number.len()..] {
        "ns" => Some(1e-9),
        "us" | "µs" => Some(1e-6),
        "ms" => Some(1e-3),
        "s" => Some(1.0),
        "m" | "min" => Some(60.0),
        "h" => Some(3600.0),
        "" if number == "0" => Some(1.0),
        _ => None,
    };
    let seconds = unit.zip(number.trim().parse::<f64>().ok()).map(|(unit, count)| unit * count);
    let duration = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    duration.filter(|duration| *duration <= LONGEST).ok_or_else(|| {
        Error::invalid(format!("`{text}` is not a duration from zero to one week"))
            .with_help("write a number and a unit (us, ms, s, min or h), such as 100ms")
    })
}

/// Reads a percentage such as `0.5%` as a fraction. A bare number could mean either, so the
/// sign is required.
pub fn parse_percent(text: &str) -> Result<f64> {
    let percent = text.trim().strip_suffix('%').and_then(|n| n.trim().parse::<f64>().ok());
    percent.filter(|p| (0.0..=1000.0).contains(p)).map(|p| p / 100.0).ok_or_else(|| {
        Error::invalid(format!("`{text}` is not a percentage from 0% to 1000%"))
            .with_help("write it with its sign, such as 2%")
    })
}

/// Three significant digits, or all the digits before the point.
pub fn significant(value: f64) -> String {
    let decimals = [9.995, 99.95].iter().filter(|limit| value.abs() < **limit).count();
    format!("{value:.decimals$}")
}

fn scaled(mut value: f64, base: f64, units: &[&str]) -> String {
    let mut unit = 0;
    while value >= base - 0.5 && unit + 1 < units.len() {
        value /= base;
        unit += 1;
    }
    format!("{} {}", significant(value), units[unit])
}

/// Nanoseconds in the unit that suits them.
pub fn time(ns: f64) -> String {
    scaled(ns, 1000.0, &["ns", "µs", "ms", "s"])
}

/// A byte count in binary units.
pub fn bytes(count: f64) -> String {
    scaled(count, 1024.0, &["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"])
}

/// A rate per second in billions or trillions of `unit`.
pub fn rate(per_second: f64, unit: &str) -> String {
    format!("{}{unit}/s", scaled(per_second / 1e9, 1000.0, &["G", "T"]))
}

/// A count with its noun: `1 case`, `2 cases`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_need_a_unit_and_a_sane_size() {
        assert_eq!(parse_duration("1.5s"), Ok(Duration::from_millis(1500)));
        assert_eq!(parse_duration("250 µs"), Ok(Duration::from_micros(250)));
        assert_eq!(parse_duration("0"), Ok(Duration::ZERO));
        for bad in ["100", "-1s", "NaNs", "infs", "1e30s", "", "ms", "3 days"] {
            assert!(parse_duration(bad).is_err(), "{bad}");
        }
    }

    #[test]
    fn percentages_need_their_sign() {
        assert_eq!(parse_percent("0.5%"), Ok(0.005));
        for bad in ["0.5", "-1%", "NaN%", "%"] {
            assert!(parse_percent(bad).is_err(), "{bad}");
        }
    }

    #[test]
    fn rounding_up_moves_to_the_next_unit() {
        assert_eq!(time(999.7), "1.00 µs");
        assert_eq!(time(12_345_678.0), "12.3 ms");
        assert_eq!(bytes(3.0 * 1024.0 * 1024.0), "3.00 MiB");
        assert_eq!(rate(91.26e9, "FLOP"), "91.3 GFLOP/s");
    }
}
