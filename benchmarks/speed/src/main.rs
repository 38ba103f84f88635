//! The tuned CPU kernels against their rivals. It rewrites the tables in `docs/cpu-speed.md`.
//!
//! `speed DEEPBENCH.csv [TABLE]…`. Each figure is the median of three paired runs, or for a crate one.

mod streaming;

use std::process::{Command, Stdio};
use std::{env, fs};

use kernelmark::record::{Finding, Record};
use kernelmark::{Measurement, Verdict};
use kernelmark_core::patterns::parse_cases;
use kernelmark_core::random::Random;

const DOC: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/cpu-speed.md");
const RUNS: usize = 3;
const TABLES: [&str; 8] =
    ["gemm-1", "gemm-2", "deepbench", "random", "gemv", "streaming", "fusion-1", "fusion-2"];
const LIBRARIES: [&str; 3] = ["openblas", "blis", "onednn"];
const CRATES: [&str; 2] = ["faer", "matrixmultiply"];
const GEMM: &str = "matmul:size={64,128,256,257,512,1000,1024,2048} matmul:m=8,n=64,k=64 matmul:m=16,n=4096,k=4096 matmul:m=128,n=3072,k=768 matmul:m=35,n=700,k=2048";
const SMALLEST: &str = "matmul:m=8,n=64,k=64";
const FUSED: &str = "attention ffn ffn:gated=1 ffn:tokens=64,hidden=128,inner=512 ffn:tokens=128,hidden=512,inner=2048 matmul_bias_relu matmul_bias_relu:size=512";
/// Shapes drawn from this seed are for judging, never for tuning.
const UNSEEN_SEED: u64 = 20_261_225;

fn main() {
    let args: Vec<String> = env::args().skip(1).collect();
    let (deepbench, chosen) = args.split_first().expect("usage: speed DEEPBENCH.csv [TABLE]…");
    for name in TABLES
        .into_iter()
        .filter(|name| chosen.is_empty() || chosen.iter().any(|chosen| chosen == name))
    {
        let table = match name {
            "gemm-1" => against_all(1),
            "gemm-2" => against_all(2),
            "deepbench" => against_one("openblas", &deepbench_cases(deepbench), 1),
            "random" => against_one("openblas", &random_cases(), 1),
            "gemv" => against_one("openblas", "gemv", 1),
            "streaming" => against_a_pass(),
            "fusion-1" => against_one("unfused", FUSED, 1),
            _ => against_one("unfused", FUSED, 2),
        };
        println!("{name}\n{table}");
        let (doc, marker) = (fs::read_to_string(DOC).unwrap(), format!("<!-- {name} -->\n"));
        let (before, rest) = doc.split_once(&marker).unwrap();
        fs::write(
            DOC,
            format!("{before}{marker}{table}{}", &rest[rest.find("<!-- end -->").unwrap()..]),
        )
        .unwrap();
    }
}

fn deepbench_cases(path: &str) -> String {
    let table = fs::read_to_string(path).unwrap();
    let mut rows = table.lines().map(|line| line.split(','));
    let keys = rows.next().unwrap();
    let case = |row| {
        format!(
            "matmul:{}",
            keys.clone()
                .zip(row)
                .map(|(key, value)| format!("{key}={value}"))
                .collect::<Vec<_>>()
                .join(",")
        )
    };
    rows.map(case).collect::<Vec<_>>().join(" ")
}

/// Sides log-uniform from 16 to 2,048, and each operand transposed half the time.
fn random_cases() -> String {
    let mut random = Random::new(UNSEEN_SEED, &[]);
    let mut case = || {
        let [m, n, k] = [(); 3].map(|()| (7.5 + 3.5 * random.signed()).exp2().round());
        format!("matmul:m={m},n={n},k={k},ta={},tb={}", random.coin(), random.coin())
    };
    (0..30).map(|_| case()).collect::<Vec<_>>().join(" ")
}

/// `tuned` against a rival on one case, in each run.
#[derive(Clone, Default)]
struct Runs {
    findings: Vec<Finding>,
    rates: Vec<f64>,
}

impl Runs {
    fn speedup(&self) -> f64 {
        median(self.findings.iter().map(|finding| finding.speedup.unwrap()))
    }
}

fn median(values: impl Iterator<Item = f64>) -> f64 {
    Measurement::new(values.collect()).unwrap().median_ns()
}

fn names(cases: &str) -> Vec<String> {
    parse_cases(&cases.split(' ').collect::<Vec<_>>())
        .unwrap()
        .iter()
        .map(ToString::to_string)
        .collect()
}

fn compare(rival: &str, cases: &str, threads: usize) -> Vec<Runs> {
    let mut all = vec![Runs::default(); names(cases).len()];
    for _ in 0..if CRATES.contains(&rival) { 1 } else { RUNS } {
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
        let output = bench.stderr(Stdio::inherit()).output().unwrap();
        assert!(output.status.success(), "the comparison with {rival} failed");
        let record = Record::parse(&output.stdout).unwrap();
        for (runs, comparison) in all.iter_mut().zip(&record.comparisons) {
            runs.findings.push(comparison.finding.clone());
            runs.rates.push(record.result(&comparison.b).unwrap().flops_per_s().unwrap() / 1e9);
        }
    }
    all
}

fn summary(speedups: impl Iterator<Item = f64>) -> String {
    let speedups: Vec<f64> = speedups.collect();
    let mean =
        (speedups.iter().map(|speedup| speedup.ln()).sum::<f64>() / speedups.len() as f64).exp();
    format!(
        "geometric mean **{mean:.2}**, lowest {:.2}",
        speedups.iter().copied().fold(f64::INFINITY, f64::min)
    )
}

fn against_all(threads: usize) -> String {
    let rivals: Vec<&str> = LIBRARIES.into_iter().chain(CRATES).collect();
    let results: Vec<Vec<Runs>> =
        rivals.iter().map(|rival| compare(rival, GEMM, threads)).collect();
    let mut table = format!(
        "| Case | GFLOP/s | Fastest library | {} |\n|---|--:|--:|{}\n",
        rivals.join(" | "),
        "--:|".repeat(rivals.len())
    );
    let mut against_best = Vec::new();
    for (index, case) in names(GEMM).into_iter().enumerate() {
        let speedups: Vec<f64> = results.iter().map(|runs| runs[index].speedup()).collect();
        let best = speedups[..LIBRARIES.len()].iter().copied().fold(f64::INFINITY, f64::min);
        let rate = median(results.iter().flat_map(|runs| runs[index].rates.iter().copied()));
        table += &format!(
            "| `{case}` | {rate:.0} | **{best:.2}** |{}\n",
            speedups.iter().map(|speedup| format!(" {speedup:.2} |")).collect::<String>()
        );
        against_best.push((case, best));
    }
    let without_smallest =
        summary(against_best.iter().filter(|(case, _)| case != SMALLEST).map(|pair| pair.1));
    table
        + &format!(
            "\nAgainst the fastest library: {}. Without 8×64×64: {without_smallest}.\n",
            summary(against_best.iter().map(|pair| pair.1))
        )
}

fn against_one(rival: &str, cases: &str, threads: usize) -> String {
    let results = compare(rival, cases, threads);
    let mut table =
        format!("| Case | GFLOP/s | {rival} | Runs called slower |\n|---|--:|--:|--:|\n");
    for (case, runs) in names(cases).iter().zip(&results) {
        let slower =
            runs.findings.iter().filter(|finding| finding.verdict == Verdict::Slower).count();
        table += &format!(
            "| `{case}` | {:.0} | {:.2} | {slower} |\n",
            median(runs.rates.iter().copied()),
            runs.speedup()
        );
    }
    table + &format!("\nAgainst `{rival}`: {}.\n", summary(results.iter().map(Runs::speedup)))
}

fn against_a_pass() -> String {
    let row = |contest: &streaming::Contest| {
        format!("| `{}` | {:.2} |\n", contest.case, median((0..RUNS).map(|_| contest.slowdown())))
    };
    format!(
        "| Case | Time over one pass's |\n|---|--:|\n{}",
        streaming::CONTESTS.iter().map(row).collect::<String>()
    )
}
