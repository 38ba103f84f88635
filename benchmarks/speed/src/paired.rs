//! Running the bench `against`, and summing up what it found.

use std::env;
use std::process::{Command, Stdio};

use kernelmark::Measurement;
use kernelmark::record::{Comparison, Finding, Record};
use kernelmark_core::patterns::parse_cases;

/// `tuned` against a rival on one case, in each run.
#[derive(Clone, Default)]
pub struct Runs {
    pub findings: Vec<Finding>,
    /// Of `tuned`: its GFLOP/s, and its share of the ceiling.
    pub rates: Vec<f64>,
    pub shares: Vec<f64>,
}

impl Runs {
    pub fn speedup(&self) -> f64 {
        median(self.findings.iter().map(|finding| finding.speedup.unwrap()))
    }
}

pub fn median(values: impl Iterator<Item = f64>) -> f64 {
    Measurement::new(values.collect()).unwrap().median_ns()
}

pub fn names(cases: &str) -> Vec<String> {
    parse_cases(&cases.split(' ').collect::<Vec<_>>())
        .unwrap()
        .iter()
        .map(ToString::to_string)
        .collect()
}

/// With several rivals, apart by spaces, each figure is against the fastest.
pub fn compare(rival: &str, cases: &str, threads: usize, runs: usize, flags: &[&str]) -> Vec<Runs> {
    let mut all = vec![Runs::default(); names(cases).len()];
    for _ in 0..runs {
        let mut bench = Command::new(env::current_exe().unwrap().with_file_name("against"));
        bench
            .env("RIVAL", rival)
            .env("CASES", cases)
            .env("MATMUL_NUM_THREADS", threads.to_string());
        // These two would hold OpenBLAS to a slower kernel.
        bench.env_remove("OPENBLAS_CORETYPE").env_remove("OPENBLAS_L2_SIZE");
        bench.args([
            "--bench",
            "--time",
            // A pair with a spinning pool takes over 10 ms, and the interval needs some dozens.
            if threads > 1 { "1s" } else { "300ms" },
            "--json",
            "-",
            "--threads",
            &threads.to_string(),
        ]);
        let output = bench.args(flags).stderr(Stdio::inherit()).output().unwrap();
        assert!(output.status.success(), "the comparison with {rival} failed");
        let record = Record::parse(&output.stdout).unwrap();
        let by_case = record.comparisons.chunks(rival.split(' ').count());
        for (runs, comparisons) in all.iter_mut().zip(by_case) {
            let (finding, tuned) = match comparisons {
                [only] => (only.finding.clone(), &only.b),
                several => (against_the_fastest(several), &several[0].a),
            };
            runs.findings.push(finding);
            let tuned = record.result(tuned).unwrap();
            runs.rates.push(tuned.flops_per_s().unwrap() / 1e9);
            runs.shares.extend(tuned.peak_fraction);
        }
    }
    all
}

/// Only the speed-up of `tuned`, which is the first kernel in each of these.
fn against_the_fastest(comparisons: &[Comparison]) -> Finding {
    let speedups = comparisons.iter().map(|it| it.finding.speedup.unwrap().recip());
    let mut finding = Finding::default();
    finding.speedup = speedups.min_by(f64::total_cmp);
    finding
}

pub fn summary(speedups: impl Iterator<Item = f64>) -> String {
    let speedups: Vec<f64> = speedups.collect();
    let mean =
        (speedups.iter().map(|speedup| speedup.ln()).sum::<f64>() / speedups.len() as f64).exp();
    format!(
        "geometric mean **{mean:.2}**, lowest {:.2}",
        speedups.iter().copied().fold(f64::INFINITY, f64::min)
    )
}
