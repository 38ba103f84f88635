//! Processes and signals on Unix.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitStatus};
use std::sync::atomic::{AtomicI32, Ordering};

/// Gives the worker a process group, so that Ctrl-C reaches only the coordinator, and so that
/// whatever a kernel starts can be killed with it.
pub fn isolate(command: &mut Command) {
    command.process_group(0);
}

pub fn kill_with_descendants(child: &mut Child) {
    // SAFETY: no memory is involved, and the id cannot be reused while its group has a member.
    unsafe { libc::killpg(child.id() as libc::pid_t, libc::SIGKILL) };
    _ = child.kill();
}

/// Ends a worker at once, with no destructors that a stuck kernel could block.
pub fn end_with_descendants() -> ! {
    // SAFETY: no memory is involved. A group has this process's id only if this process leads it.
    unsafe {
        libc::killpg(libc::getpid(), libc::SIGKILL);
        libc::_exit(1)
    }
}

/// Takes standard input and output as a private channel. From then on a kernel that prints writes
/// to standard error, and one that reads finds nothing.
pub fn take_standard_streams() -> io::Result<(File, File)> {
    let channel = (
        io::stdin().as_fd().try_clone_to_owned()?.into(),
        io::stdout().as_fd().try_clone_to_owned()?.into(),
    );
    let nothing = File::open("/dev/null")?;
    for (from, to) in
        [(nothing.as_raw_fd(), libc::STDIN_FILENO), (libc::STDERR_FILENO, libc::STDOUT_FILENO)]
    {
        // SAFETY: both descriptors are open, and the standard ones stay open.
        if unsafe { libc::dup2(from, to) } < 0 {
            return Err(io::Error::last_os_error());
        }
    }
    Ok(channel)
}

/// The signal that ended a process, such as `SIGSEGV`.
pub fn fatal_signal(status: ExitStatus) -> Option<String> {
    const NAMES: [(i32, &str); 11] = [
        (libc::SIGSEGV, "SIGSEGV"),
        (libc::SIGABRT, "SIGABRT"),
        (libc::SIGBUS, "SIGBUS"),
        (libc::SIGILL, "SIGILL"),
        (libc::SIGFPE, "SIGFPE"),
        (libc::SIGKILL, "SIGKILL"),
        (libc::SIGTERM, "SIGTERM"),
        (libc::SIGTRAP, "SIGTRAP"),
        (libc::SIGINT, "SIGINT"),
        (libc::SIGHUP, "SIGHUP"),
        (libc::SIGQUIT, "SIGQUIT"),
    ];
    let signal = status.signal()?;
    Some(
        NAMES
            .iter()
            .find(|name| name.0 == signal)
            .map_or_else(|| format!("signal {signal}"), |name| name.1.to_owned()),
    )
}

static INTERRUPTION: AtomicI32 = AtomicI32::new(0);

/// Turns the first Ctrl-C or termination into an `interruption`. A second one kills as usual.
pub fn catch_interruptions() {
    extern "C" fn note(signal: i32) {
        INTERRUPTION.store(signal, Ordering::Relaxed);
        // SAFETY: `signal` may be called from a handler.
        unsafe { libc::signal(signal, libc::SIG_DFL) };
    }
    for signal in [libc::SIGINT, libc::SIGTERM] {
        // SAFETY: the handler does nothing that is unsafe inside one.
        unsafe { libc::signal(signal, note as extern "C" fn(i32) as libc::sighandler_t) };
    }
}

/// The exit code that the shell expects, once the user has interrupted.
pub fn interruption() -> Option<u8> {
    Some(INTERRUPTION.load(Ordering::Relaxed))
        .filter(|signal| *signal != 0)
        .map(|signal| 128 + signal as u8)
}

/// Keeps this thread, and those that it starts, on the best `count` of the cores allowed. Returns
/// whether the system did so.
#[cfg(target_os = "linux")]
pub fn pin_to_cores(count: usize) -> bool {
    // SAFETY: the set is plain data of the size given, and every index is within it.
    unsafe {
        let mut set: libc::cpu_set_t = std::mem::zeroed();
        if libc::sched_getaffinity(0, size_of_val(&set), &mut set) != 0 {
            return false;
        }
        let allowed: Vec<usize> =
            (0..libc::CPU_SETSIZE as usize).filter(|core| libc::CPU_ISSET(*core, &set)).collect();
        let allowed = super::topology::best_first("/".as_ref(), allowed);
        allowed.iter().skip(count).for_each(|core| libc::CPU_CLR(*core, &mut set));
        libc::sched_setaffinity(0, size_of_val(&set), &set) == 0
    }
}

#[cfg(not(target_os = "linux"))]
pub fn pin_to_cores(_count: usize) -> bool {
    false
}

/// Makes a symbolic link to a folder.
pub fn link(target: &std::path::Path, link: &std::path::Path) -> io::Result<()> {
    std::os::unix::fs::symlink(target, link)
}

/// Rust's handler takes a fault that is not a stack overflow for one that will happen again, and
/// returns. A signal that C code raised would then be lost.
#[cfg(feature = "files")]
pub fn die_of_faults() {
    for signal in [libc::SIGSEGV, libc::SIGBUS] {
        // SAFETY: the default action runs no code of ours.
        unsafe { libc::signal(signal, libc::SIG_DFL) };
    }
}

/// # Safety
/// The bytes must be whole pages of a mapping that nothing else uses.
pub(super) unsafe fn forbid_access(start: *mut u8, bytes: usize) -> io::Result<()> {
    // SAFETY: the caller vouches for the pages.
    match unsafe { libc::mprotect(start.cast(), bytes, libc::PROT_NONE) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}
