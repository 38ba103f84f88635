//! A bench whose cases go wrong in every way that a kernel can.
//!
//! It notes its workers' ids and its set-ups as files in the current folder. In a folder called
//! `new` it plays a later revision of itself. A file called `device` names the device to run on.

use std::fs::File;
use std::process::{self, Command, ExitCode};
use std::time::Duration;

use kernelmark::device::{Binding, Launch};
use kernelmark::{Bench, Cpu, Device, Error, FnKernel, Kernel, Operation, Problem, Result};

fn double(n: usize, name: &str) -> Operation {
    let reference = |inputs: &[&[f64]], out: &mut [f64]| {
        out.iter_mut().zip(inputs[0]).for_each(|(out, x)| *out = 2.0 * x)
    };
    Operation::new(name).size("v", 1).input("x", [n]).output([n]).reference(reference)
}

fn right(inputs: &[&[f32]], out: &mut [f32]) {
    out.iter_mut().zip(inputs[0]).for_each(|(out, x)| *out = 2.0 * x);
    test_support::clock::spend(10_000);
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

/// A kernel that supports no case.
struct Declines;

impl Kernel for Declines {
    fn name(&self) -> &str {
        "k"
    }

    fn prepare(&self, _: &dyn Device, _: &Problem, _: &[Vec<Binding>]) -> Result<Box<dyn Launch>> {
        Err(Error::unsupported("not any more"))
    }
}

fn main() -> ExitCode {
    let is_new = std::env::current_dir().unwrap().ends_with("new");
    if std::env::var_os("KERNELMARK_WORKER").is_some() {
        print!("printed before the harness starts, with no newline");
    }
    let mut bench = Bench::new();
    match std::fs::read_to_string("device").as_deref() {
        Ok("own") => bench.own_device("mine", || {
            File::create(format!("opened-by-{}", process::id())).unwrap();
            Ok(Cpu::new())
        }),
        Ok(name) => bench.device(name),
        Err(_) => &mut bench,
    };
    let mut faulty = |name: &str, waits_for_timing: bool, fault: fn()| {
        bench.pattern(double(64, name)).kernel("k", move |inputs, out| {
            // A checked call finds NaN in `out`, and a timed one does not.
            if !waits_for_timing || !out[0].is_nan() {
                fault();
            }
            right(inputs, out);
        });
    };
    faulty("five-first", false, || ());
    faulty("five-segfault", true, || {
        eprintln!("last words");
        // SAFETY: none; this is the fault under test.
        unsafe { std::ptr::without_provenance_mut::<u8>(8).write_volatile(1) }
    });
    faulty("five-middle", false, || ());
    faulty("five-hang", false, || {
        if !std::fs::exists("cured").unwrap() {
            hang();
        }
    });
    faulty("five-last", false, || ());
    faulty("dies-panic", false, || panic!("index out of patience"));
    faulty("dies-abort", false, || process::abort());
    faulty("dies-exit", false, || process::exit(0));
    faulty("dies-flood", false, || {
        loop {
            println!("{{not json {}", "x".repeat(1000));
        }
    });
    faulty("chatty", false, || println!("{{\"Ok\":null}}"));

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
    bench.pattern(double(64, "declined-never")).kernel("k", right);
    let declined = bench.pattern(double(64, "declined-by-rev"));
    if is_new {
        declined.with(Declines)
    } else {
        declined.kernel("k", right)
    };
    bench.run()
}
