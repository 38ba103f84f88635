//! The tuned CPU kernels against their rivals. It rewrites the tables in `docs/cpu-speed.md` and
//! `docs/layer-speed.md`. On a CPU with AVX2 alone, the layers go to `docs/layer-speed-avx2.md`.
//!
//! `speed DEEPBENCH.csv [TABLE]…` makes those of the first page, and `speed layers [TABLE]…` the others.

mod accuracy;
mod layers;
mod paired;
mod streaming;

use std::{env, fs};

use kernelmark::Verdict;
use kernelmark_core::random::Random;
use kernelmark_kernels::Isa;

use paired::{Runs, compare, median, names, summary};

const DOCS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs");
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
    let (deepbench, chosen) =
        args.split_first().expect("usage: speed DEEPBENCH.csv|layers [TABLE]…");
    let is_chosen = |name: &&str| chosen.is_empty() || chosen.iter().any(|chosen| chosen == name);
    if deepbench == "layers" {
        let page = match Isa::detect() {
            Isa::Avx2 => "layer-speed-avx2.md",
            _ => "layer-speed.md",
        };
        let text = fs::read_to_string(format!("{DOCS}/{page}")).unwrap();
        let is_wanted = |name: &&str| is_chosen(name) && text.contains(&marker(name));
        for (name, table) in layers::TABLES.into_iter().filter(|(name, _)| is_wanted(name)) {
            rewrite(page, name, &table());
        }
        return;
    }
    for name in TABLES.into_iter().filter(is_chosen) {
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
        rewrite("cpu-speed.md", name, &table);
    }
}

fn marker(name: &str) -> String {
    format!("<!-- {name} -->\n")
}

fn rewrite(page: &str, name: &str, table: &str) {
    println!("{name}\n{table}");
    let path = format!("{DOCS}/{page}");
    let (doc, marker) = (fs::read_to_string(&path).unwrap(), marker(name));
    let (before, rest) = doc.split_once(&marker).unwrap();
    let after = &rest[rest.find("<!-- end -->").unwrap()..];
    fs::write(path, format!("{before}{marker}{table}{after}")).unwrap();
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

fn against_all(threads: usize) -> String {
    let rivals: Vec<&str> = LIBRARIES.into_iter().chain(CRATES).collect();
    let runs = |rival| if CRATES.contains(rival) { 1 } else { RUNS };
    let results: Vec<Vec<Runs>> =
        rivals.iter().map(|rival| compare(rival, GEMM, threads, runs(rival), &[])).collect();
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
    let results = compare(rival, cases, threads, RUNS, &[]);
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
