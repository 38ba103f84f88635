//! What the tests of several crates share: visible skips, and a scripted clock.

pub mod clock;

use std::fmt::Display;
use std::io::Write;

/// Says that the calling test skips what needs `missing`, a device or a tool, and why.
///
/// # Panics
///
/// If `KERNELMARK_REQUIRE`, a list with commas, names `missing`. CI lists all that it installs, so
/// that a broken installation cannot pass as a skip.
#[track_caller]
pub fn skip(missing: &str, reason: impl Display) {
    let required = std::env::var("KERNELMARK_REQUIRE").unwrap_or_default();
    let is_required = required.split(',').any(|name| name.trim() == missing);
    assert!(!is_required, "KERNELMARK_REQUIRE names `{missing}`, which is missing: {reason}");
    let thread = std::thread::current();
    let line = format!("skipped {}: no {missing}: {reason}\n", thread.name().unwrap_or("a test"));
    // The test harness would hide what a passing test wrote with `eprintln!`.
    _ = std::io::stderr().write_all(line.as_bytes());
}
