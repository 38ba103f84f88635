//! A scripted host clock for a process that a test starts, and for that process's workers.
//!
//! If work declares its cost between two readings of the clock, the readings differ by exactly
//! that cost, however long the work really took. Any other stretch lasts its real time, so
//! deadlines and waits still work.
//!
//! The clock is a preloaded library, so it exists only on Linux. Elsewhere these functions do
//! nothing, and a test's slow kernel must therefore really be the slower one.

use std::ffi::CStr;

/// The environment that gives a process the scripted clock.
pub fn preloaded() -> Vec<(&'static str, &'static str)> {
    let library = ("LD_PRELOAD", concat!(env!("OUT_DIR"), "/clock.so"));
    cfg!(target_os = "linux").then_some(library).into_iter().collect()
}

/// As [`preloaded`], and a C kernel file then costs 2 ns for each basic block that it runs on the
/// calling thread. Calls to the C library are free.
pub fn counting_c_kernels() -> Vec<(&'static str, &'static str)> {
    let compiler = ("CC", "cc -fsanitize-coverage=trace-pc");
    preloaded().into_iter().flat_map(|library| [library, compiler]).collect()
}

/// Declares the cost of work that this thread has just done.
pub fn spend(ns: i64) {
    call(c"scripted_clock_spend", ns);
}

/// From now on, this thread's clock moves on by `ns` at each reading, and never by itself.
pub fn tick(ns: i64) {
    call(c"scripted_clock_tick", ns);
}

#[cfg(target_os = "linux")]
fn call(name: &CStr, ns: i64) {
    // SAFETY: both functions in clock.c have this type, and a missing one gives null, or `None`.
    let function: Option<extern "C" fn(i64)> =
        unsafe { std::mem::transmute(libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr())) };
    function.inspect(|function| function(ns));
}

#[cfg(not(target_os = "linux"))]
fn call(_name: &CStr, _ns: i64) {}
