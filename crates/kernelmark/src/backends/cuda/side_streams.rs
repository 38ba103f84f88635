//! Finding work that was left on a stream other than the timed one.

use std::time::{Duration, Instant};

use kernelmark_core::Result;

use super::context::Context;

/// Whether the device is usually still busy after the stream has drained. Events on the stream
/// would miss that work.
pub fn escapes(context: &Context, call: &mut dyn FnMut() -> Result<()>) -> Result<bool> {
    const MAJORITY: usize = 3;
    const NOISE: Duration = Duration::from_micros(5);
    let wait_for_all = || {
        let start = Instant::now();
        context.synchronize().map(|()| start.elapsed())
    };
    let mut votes = [0; 2];
    while !votes.contains(&MAJORITY) {
        context.synchronize()?;
        let start = Instant::now();
        call()?;
        context.wait()?;
        // After a long wait the host's caches are cold, so its next call is slow even if the
        // device is idle.
        let noise = NOISE + start.elapsed() / 100;
        // Waiting for an idle device has a cost too.
        let (busy, idle) = (wait_for_all()?, wait_for_all()?);
        votes[usize::from(busy > 2 * idle + noise)] += 1;
    }
    Ok(votes[1] == MAJORITY)
}
