//! One workload under tango, which compares two files. A copy named `more…` does 1% more.

use tango_bench::{IntoBenchmarks, benchmark_fn, tango_benchmarks};
use verdicts::{BASE, MORE, Workload};

fn benchmarks() -> impl IntoBenchmarks {
    [benchmark_fn("work", |bencher| {
        let program = std::env::current_exe().unwrap();
        let amount = if program.file_name().unwrap().to_string_lossy().starts_with("more") {
            MORE
        } else {
            BASE
        };
        let mut workload = Workload::new(&std::env::var("WORKLOAD").unwrap());
        bencher.iter(move || workload.run(amount))
    })]
}

tango_benchmarks!(benchmarks());
