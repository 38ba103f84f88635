//! Telemetry, from both vendors' libraries.

use kernelmark::{BenchResult, Status};

use crate::machine::{AMD, Machine, NVIDIA};

/// A result on each vendor's second card.
fn results(libraries: [&[&str]; 2], settings: &str) -> Vec<BenchResult> {
    let run = |(libraries, backend)| {
        let machine = Machine::with(libraries, &format!("devices=2 kernel_ns=200000 {settings}"))?;
        let args = format!("run --device {backend}:1 --cache warm --time 300ms gelu:n=9");
        let result = machine.record(&args, 0).results.remove(0);
        assert!(result.status == Status::Ok && result.median_ns.is_some());
        Some(result)
    };
    libraries.into_iter().zip(["cuda", "rocm"]).filter_map(run).collect()
}

#[test]
fn readings_are_of_the_card_in_use_and_of_the_samples_alone() {
    for result in results([NVIDIA, AMD], "") {
        assert!(result.to_string().ends_with("Sensed 1, 61 °C, 250 W, 1400 MHz, ok"), "{result}");
        let peak = result.gpu_peak.unwrap();
        assert_eq!(peak.memory_clock_mhz, Some([1200.0; 2]));
        assert!(peak.throttle_reasons.is_empty() && peak.throttled_samples.is_empty());
    }
}

#[test]
fn throttled_samples_are_flagged() {
    for result in results([NVIDIA, AMD], "throttled=sometimes") {
        let peak = result.gpu_peak.as_ref().unwrap();
        assert!((1..result.samples_ns.len()).contains(&peak.throttled_samples.len()), "{peak:?}");
        assert!(result.to_string().contains("900–1400 MHz, throttled"), "{result}");
        assert!(result.warnings.iter().any(|warning| warning.contains("during some samples")));
    }
}

#[test]
fn a_card_that_is_always_throttled_still_gets_a_flagged_time() {
    let results = results([NVIDIA, AMD], "throttled=always");
    for (result, reason) in results.iter().zip(["power cap", "status 0x4"]) {
        let peak = result.gpu_peak.as_ref().unwrap();
        assert_eq!(peak.throttled_samples, Vec::from_iter(0..result.samples_ns.len()));
        let expected = format!("throttled ({reason}) during every sample");
        assert!(result.warnings.iter().any(|warning| warning.contains(&expected)), "{result:?}");
    }
}

#[test]
fn a_missing_sensor_or_library_is_no_error() {
    for result in results([NVIDIA, AMD], "lacks=power") {
        let peak = result.gpu_peak.unwrap();
        assert_eq!((peak.temperature_c, peak.power_w), (Some(61.0), None));
    }
    if let Some(old_driver) = results([NVIDIA, AMD], "lacks=instant").first() {
        assert_eq!(old_driver.gpu_peak.as_ref().unwrap().power_w, Some(175.0));
    }
    for result in results([&NVIDIA[..5], &AMD[..2]], "") {
        assert_eq!(result.gpu_peak, None);
    }
}
