//! A bench whose cases go wrong in every way that a kernel can.
//!
//! It notes its workers' ids and its set-ups as files in the current folder. In a folder called
//! `new` it plays a later revision of itself.

use std::fs::File;
use std::process::{self, Command, ExitCode};
use std::time::Duration;

use kernelmark::{Bench, FnKernel, Operation};

fn double(n: usize, name: &str) -> Operation {
    let reference = |inputs: &[&[f64]], out: &mut [f64]| {
        out.iter_mut().zip(inputs[0]).for_each(|(out, x)| *out = 2.0 * x)
    };
    Operation::new(name).size("v", 1).input("x", [n]).output([n]).reference(reference)
}

fn right(inputs: &[&[f32]], out: &mut [f32]) {
    out.iter_mut().zip(inputs[0]).for_each(|(out, x)| *out = 2.0 * x);
}

fn slow(inputs: &[&[f32]], out: &mut [f32]) {
    (0..20).for_each(|_| right(std::hint::black_box(inputs), std::hint::black_box(out)));
}

fn hang() {
    // A process of the kernel's own must not outlive the run either.
    let child = Command::new("sleep").arg("600").spawn();
    for id in child.iter().map(process::Child::id).chain([process::id()]) {
        File::create(format!("{id}.pid")).unwrap();
    }
    std::thread::sleep(Duration::from_secs(600));
}

fn main() -> ExitCode {
    let is_new = std::env::current_dir().unwrap().ends_with("new");
    if std::env::var_os("KERNELMARK_WORKER").is_some() {
        print!("printed before the harness starts, with no newline");
    }
    let mut bench = Bench::new();
    let mut faulty = |name: &str, from_call: u32, fault: fn()| {
        let mut calls = 0;
        bench.pattern(double(64, name)).kernel("k", move |inputs, out| {
            calls += 1;
            if calls >= from_call {
                fault();
            }
            right(inputs, out);
        });
    };
    faulty("five-first", 0, || ());
    faulty("five-segfault", 2, || {
        eprintln!("last words");
        // SAFETY: none; this is the fault under test.
        unsafe { std::ptr::without_provenance_mut::<u8>(8).write_volatile(1) }
    });
    faulty("five-middle", 0, || ());
    faulty("five-hang", 0, || {
        if !std::fs::exists("cured").unwrap() {
            hang();
        }
    });
    faulty("five-last", 0, || ());
    faulty("dies-panic", 0, || panic!("index out of patience"));
    faulty("dies-abort", 0, || process::abort());
    faulty("dies-exit", 0, || process::exit(0));
    faulty("dies-flood", 0, || {
        loop {
            println!("{{not json {}", "x".repeat(1000));
        }
    });
    faulty("chatty", 0, || println!("{{\"Ok\":null}}"));

    bench.pattern(double(4096, "pair-fine")).kernel("slow", slow).kernel("quick", right);
    bench
        .pattern(double(64, "pair-wrong"))
        .kernel("right", right)
        .kernel("zeros", |_, out| out.fill(0.0));
    bench
        .pattern(double(64, "pair-dies"))
        .kernel("right", right)
        .kernel("aborts", |_, _| -> () { process::abort() });
    bench.pattern(double(64, "costly")).with(FnKernel::with_setup("k", |_| {
        File::create("set-up").unwrap();
        right
    }));

    bench.pattern(double(4096, "rev-slower")).kernel("k", if is_new { slow } else { right });
    bench.pattern(double(if is_new { 128 } else { 64 }, "rev-resized")).kernel("k", right);
    bench.pattern(double(64, if is_new { "rev-added" } else { "rev-dropped" })).kernel("k", right);
    bench
        .pattern(double(64, "broken-by-rev"))
        .kernel("k", move |inputs, out| if is_new { out.fill(1.0) } else { right(inputs, out) });
    bench.run()
}
