//! What the harness itself adds: a closure that does nothing, and one that takes a known time.

use std::time::{Duration, Instant};

use kernelmark::{BenchOptions, Result, do_bench};

fn spin() {
    let start = Instant::now();
    while start.elapsed() < Duration::from_micros(200) {}
}

fn main() -> Result<()> {
    // Under `cargo test`, which passes no --bench, there is nothing to check.
    if std::env::args().any(|arg| arg == "--bench") {
        let options = BenchOptions::default();
        println!("empty closure: {:.2} ns", do_bench(|| (), &options)?.median_ns());
        println!("200 µs of spinning: {:.2} µs", do_bench(spin, &options)?.median_ns() / 1e3);
    }
    Ok(())
}
