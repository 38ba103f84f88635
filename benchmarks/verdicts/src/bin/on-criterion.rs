//! One workload under criterion, which compares it with the last run in `CRITERION_HOME`.

use std::time::Duration;

use criterion::Criterion;
use verdicts::Workload;

fn main() {
    let variable = |name| std::env::var(name).unwrap();
    let (mut workload, amount) =
        (Workload::new(&variable("WORKLOAD")), variable("AMOUNT").parse().unwrap());
    Criterion::default()
        .warm_up_time(Duration::from_millis(30))
        .measurement_time(Duration::from_millis(100))
        .nresamples(10_000)
        .noise_threshold(0.005)
        .bench_function("work", |bencher| bencher.iter(|| workload.run(amount)));
}
