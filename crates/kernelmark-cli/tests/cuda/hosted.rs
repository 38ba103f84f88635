//! A kernel of another runtime on that runtime's stream, as a Python callable on CUDA tensors is.

use kernelmark::device::Clock;
use kernelmark::measure::{Contents, Cost, Hosted, HostedArm};
use kernelmark::{BenchOptions, Error, ErrorKind, Result};
use kernelmark_core::arm::Checked;
use kernelmark_core::check::Probe;
use kernelmark_core::sampler::{self, Outcome, real_time};

use crate::machine::{NVIDIA, in_process};
use crate::streams::User;

/// It gets the contents that were last staged, and launches one call.
struct Launches<F>(F, Contents);

impl<F: FnMut(Contents)> Hosted for Launches<F> {
    fn family_rounds(&self) -> Option<u32> {
        Some(0)
    }

    fn check(&mut self, _: Probe) -> Result<Option<Checked>> {
        Ok(None)
    }

    fn inspect(&mut self) -> Result<Option<Error>> {
        Ok(None)
    }

    fn stage(&mut self, contents: Contents) -> Result<bool> {
        self.1 = contents;
        Ok(false)
    }

    fn call(&mut self, calls: u64) -> Result<()> {
        (0..calls).for_each(|_| (self.0)(self.1));
        Ok(())
    }

    fn collect(&mut self) -> Result<()> {
        Ok(())
    }

    fn usable_batch(&mut self, calls: u64) -> Result<u64> {
        Ok(calls)
    }

    fn relocate(&mut self) -> Result<()> {
        Ok(())
    }

    fn audit(&mut self) -> Result<Vec<String>> {
        Ok(Vec::new())
    }
}

fn measure(user: &User, call: impl FnMut(Contents)) -> Outcome {
    let (options, hosted) = (BenchOptions::default().runs(10), Launches(call, Contents::Timed));
    // SAFETY: the user's stream outlives the arm, which keeps no buffer.
    let device = unsafe { user.timed.device() };
    let mut arm = HostedArm::new(hosted, device, &options, Cost::default());
    sampler::measure(&mut arm, &options, &real_time())
}

#[track_caller]
fn assert_suspect(outcome: Outcome, words: &str) {
    let error = outcome.error.unwrap();
    assert!(error.kind() == ErrorKind::Suspect && error.message().contains(words), "{error}");
    assert!(outcome.samples_ns.is_empty());
}

#[test]
fn it_is_timed_by_the_device_unless_it_skips_the_work() {
    in_process(NVIDIA, "", || {
        let user = User::new();
        let honest = measure(&user, |_| user.work(100).unwrap());
        assert_eq!(honest.clock, Clock::Device);
        assert!((honest.into_measurement().unwrap().median_ns() / 1e5 - 1.0).abs() < 0.001);

        let side = user.stream.context().new_stream().unwrap();
        let escapes = |_| user.work(20).and(user.work_on(&side, 200)).unwrap();
        assert_suspect(measure(&user, escapes), "side stream");

        let micros = |contents| if matches!(contents, Contents::New(_)) { 200 } else { 20 };
        assert_suspect(measure(&user, |it| user.work(micros(it)).unwrap()), "a repeat only");
    });
}
