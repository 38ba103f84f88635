//! The tables of `docs/layer-speed.md`: a model's layers, against ggml and the libraries.

use kernelmark_core::random::Random;

use crate::paired::{Runs, compare, summary};
use crate::{LIBRARIES, UNSEEN_SEED, accuracy};

type Table = fn() -> String;

pub const TABLES: [(&str, Table); 11] = [
    ("ggml-1", || by_rows("ggml", &BLOCK_FORMATS, 1)),
    ("ggml-2", || by_rows("ggml", &BLOCK_FORMATS, 2)),
    ("onednn-1", || by_rows("onednn", &["bf16"], 1)),
    ("onednn-2", || by_rows("onednn", &["bf16"], 2)),
    ("unseen-ggml", || unseen("ggml", &BLOCK_FORMATS)),
    ("unseen-onednn", || unseen("onednn", &["bf16"])),
    ("decode", decode),
    ("accuracy", || accuracy::table(&BLOCK_FORMATS)),
    ("few-rows-1", || few_rows(1)),
    ("few-rows-2", || few_rows(2)),
    ("unseen-few-rows", unseen_few_rows),
];
const BLOCK_FORMATS: [&str; 4] = ["q8_0", "q4_0", "q4_k", "q6_k"];
const SHAPES: [[usize; 2]; 3] = [[4096, 4096], [14336, 4096], [4096, 14336]];
const ROWS: [usize; 5] = [1, 4, 16, 128, 512];
const FEW_ROWS: [usize; 4] = [2, 4, 8, 16];
const UNSEEN: usize = 30;

fn header(first: &str, columns: impl IntoIterator<Item = String>) -> String {
    let columns: Vec<String> = columns.into_iter().collect();
    format!("| {first} | {} |\n|---|{}\n", columns.join(" | "), "--:|".repeat(columns.len()))
}

fn line(first: &str, cells: impl Iterator<Item = String>) -> String {
    format!("| {first} | {} |\n", cells.collect::<Vec<_>>().join(" | "))
}

fn cell(runs: &Runs) -> String {
    format!("{:.2} ({:.0})", runs.speedup(), runs.rates[0])
}

/// A line for each label, whose cases differ in their rows.
fn grid(labels: &[String], rows: &[usize], results: &[Runs]) -> String {
    let lines = labels.iter().zip(results.chunks(rows.len()));
    header("Weights", rows.iter().map(|m| format!("m = {m}")))
        + &lines.map(|(label, runs)| line(label, runs.iter().map(cell))).collect::<String>()
        + &format!("\nOver all: {}.\n", summary(results.iter().map(Runs::speedup)))
}

/// The labels of every format in every shape, and their cases for each of `rows`.
fn layers(formats: &[&str], rows: &[usize]) -> (Vec<String>, String) {
    let (mut labels, mut cases) = (Vec::new(), Vec::new());
    for (format, [n, k]) in formats.iter().flat_map(|format| SHAPES.map(|shape| (format, shape))) {
        labels.push(format!("`{format}` {n}×{k}"));
        cases.extend(rows.iter().map(|m| format!("linear:m={m},n={n},k={k},weights={format}")));
    }
    (labels, cases.join(" "))
}

fn by_rows(rival: &str, formats: &[&str], threads: usize) -> String {
    let (labels, cases) = layers(formats, &ROWS);
    grid(&labels, &ROWS, &compare(rival, &cases, threads, 1, &[]))
}

fn decode() -> String {
    let (labels, cases) = layers(&["q8_0", "q4_0", "q4_k", "q6_k", "f16", "bf16"], &[1]);
    let results = [1, 2].map(|threads| compare("ggml", &cases, threads, 1, &["--cache", "cold"]));
    let cell = |runs: &Runs| format!("{:.0}% ({:.2})", 100.0 * runs.shares[0], runs.speedup());
    let lines = labels.iter().enumerate();
    header("Weights", ["One thread", "Two threads"].map(String::from))
        + &lines
            .map(|(at, label)| line(label, results.iter().map(|runs| cell(&runs[at]))))
            .collect::<String>()
}

/// Log-uniform, with m between the powers of two given, and n and k from 512 to 8,192. k is whole blocks.
fn unseen_shapes([least, most]: [f32; 2]) -> Vec<[usize; 3]> {
    let mut random = Random::new(UNSEEN_SEED, &[2]);
    let mut side = |least: f32, most: f32| {
        (least + (most - least) * (random.signed() + 1.0) / 2.0).exp2().round() as usize
    };
    let shape = |_| [side(least, most), side(9.0, 13.0), side(9.0, 13.0).next_multiple_of(256)];
    (0..UNSEEN).map(shape).collect()
}

/// A line for one thread and one for two, which names the worst case.
fn by_threads(cases: &[String], results: impl Fn(&str, usize) -> Vec<Runs>) -> String {
    let line = |threads: usize| {
        let speedups: Vec<f64> =
            results(&cases.join(" "), threads).iter().map(Runs::speedup).collect();
        let worst = cases.iter().zip(&speedups).min_by(|a, b| a.1.total_cmp(b.1)).unwrap().0;
        let losses = speedups.iter().filter(|speedup| **speedup < 0.97).count();
        let (label, summary) =
            (["One thread", "Two threads"][threads - 1], summary(speedups.into_iter()));
        format!("- {label}: {summary} on `{worst}`. Under 0.97: {losses} of {}.\n", cases.len())
    };
    line(1) + &line(2)
}

fn unseen(rival: &str, formats: &[&str]) -> String {
    let shapes = unseen_shapes([0.0, 9.0]).into_iter().zip(formats.iter().cycle());
    let cases: Vec<String> = shapes
        .map(|([m, n, k], format)| format!("linear:m={m},n={n},k={k},weights={format}"))
        .collect();
    by_threads(&cases, |cases, threads| compare(rival, cases, threads, 1, &[]))
}

fn against_the_best(cases: &str, threads: usize) -> Vec<Runs> {
    compare(&LIBRARIES.join(" "), cases, threads, 1, &[])
}

fn few_rows(threads: usize) -> String {
    let (mut labels, mut cases) = (Vec::new(), Vec::new());
    for (tb, [n, k]) in [0, 1].into_iter().flat_map(|tb| SHAPES.map(|shape| (tb, shape))) {
        labels.push(format!("`n={n},k={k},tb={tb}`"));
        cases.extend(FEW_ROWS.map(|m| format!("matmul:m={m},n={n},k={k},tb={tb}")));
    }
    grid(&labels, &FEW_ROWS, &against_the_best(&cases.join(" "), threads))
}

fn unseen_few_rows() -> String {
    let shapes = unseen_shapes([1.0, 4.0]).into_iter().zip([0, 1].into_iter().cycle());
    let cases: Vec<String> =
        shapes.map(|([m, n, k], tb)| format!("matmul:m={m},n={n},k={k},tb={tb}")).collect();
    by_threads(&cases, against_the_best)
}
