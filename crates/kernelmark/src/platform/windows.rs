//! Processes on Windows. The declarations follow `processenv.h`, `processthreadsapi.h`,
//! `winbase.h`, `sysinfoapi.h` and the C runtime's `io.h`.

use std::ffi::c_void;
use std::fs::File;
use std::io;
use std::os::windows::io::{AsHandle, AsRawHandle, IntoRawHandle};
use std::process::{Child, Command, ExitStatus};

const STD_INPUT_HANDLE: u32 = -10i32 as u32;
const STD_OUTPUT_HANDLE: u32 = -11i32 as u32;

#[repr(C)]
#[derive(Default)]
struct MemoryStatus {
    length: u32,
    load: u32,
    total_physical: u64,
    available_physical: u64,
    rest: [u64; 5],
}

#[link(name = "kernel32")]
unsafe extern "system" {
    fn SetStdHandle(which: u32, handle: *mut c_void) -> i32;
    fn GetCurrentProcess() -> *mut c_void;
    fn TerminateProcess(process: *mut c_void, code: u32) -> i32;
    fn GetProcessAffinityMask(process: *mut c_void, allowed: *mut usize, system: *mut usize)
    -> i32;
    fn SetProcessAffinityMask(process: *mut c_void, mask: usize) -> i32;
    fn GlobalMemoryStatusEx(status: *mut MemoryStatus) -> i32;
}

unsafe extern "C" {
    fn _dup2(from: i32, to: i32) -> i32;
}

/// Ctrl-C reaches the worker too, which is as good as killing it.
pub fn isolate(_command: &mut Command) {}

pub fn kill_with_descendants(child: &mut Child) {
    _ = child.kill();
}

/// Ends a worker at once, with no destructors that a stuck kernel could block.
pub fn end_with_descendants() -> ! {
    // SAFETY: the handle of the current process is always valid.
    unsafe { TerminateProcess(GetCurrentProcess(), 1) };
    std::process::abort()
}

/// Takes standard input and output as a private channel. From then on a kernel that prints writes
/// to standard error, and one that reads finds nothing.
pub fn take_standard_streams() -> io::Result<(File, File)> {
    let channel = (
        io::stdin().as_handle().try_clone_to_owned()?.into(),
        io::stdout().as_handle().try_clone_to_owned()?.into(),
    );
    let nothing = File::open("NUL")?.into_raw_handle();
    // SAFETY: both handles stay open for the life of the process. C code has its own descriptors.
    let succeeded = unsafe {
        _dup2(2, 1) == 0
            && SetStdHandle(STD_INPUT_HANDLE, nothing) != 0
            && SetStdHandle(STD_OUTPUT_HANDLE, io::stderr().as_raw_handle()) != 0
    };
    if succeeded { Ok(channel) } else { Err(io::Error::last_os_error()) }
}

/// The exception that ended a process, such as `exception 0xc0000005`.
pub fn fatal_signal(status: ExitStatus) -> Option<String> {
    status
        .code()
        .map(|code| code as u32)
        .filter(|code| code >> 30 == 3)
        .map(|code| format!("exception {code:#x}"))
}

/// Ctrl-C ends the process, and the journal holds what was finished.
pub fn catch_interruptions() {}

pub fn interruption() -> Option<u8> {
    None
}

/// Keeps this process on the last `count` of the cores allowed. Returns whether the system did so.
pub fn pin_to_cores(count: usize) -> bool {
    let (mut allowed, mut system) = (0usize, 0);
    // SAFETY: the handle of the current process is always valid, and both pointers are to locals.
    unsafe {
        GetProcessAffinityMask(GetCurrentProcess(), &mut allowed, &mut system);
        while allowed.count_ones() as usize > count {
            allowed &= allowed - 1;
        }
        SetProcessAffinityMask(GetCurrentProcess(), allowed) != 0
    }
}

/// Makes a symbolic link to a folder.
pub fn link(target: &std::path::Path, link: &std::path::Path) -> io::Result<()> {
    std::os::windows::fs::symlink_dir(target, link)
}

pub(super) fn available_memory() -> Option<u64> {
    let mut status =
        MemoryStatus { length: size_of::<MemoryStatus>() as u32, ..MemoryStatus::default() };
    // SAFETY: the structure has the layout of MEMORYSTATUSEX, and says its own length.
    (unsafe { GlobalMemoryStatusEx(&mut status) } != 0).then_some(status.available_physical)
}
