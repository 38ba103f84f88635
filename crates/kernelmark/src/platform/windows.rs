//! Processes on Windows. The declarations follow `processenv.h`, `processthreadsapi.h`,
//! `winbase.h`, `sysinfoapi.h` and the C runtime's `io.h`.

use std::ffi::c_void;
use std::fs::File;
use std::io;
use std::os::windows::io::{AsHandle, AsRawHandle, IntoRawHandle};
use std::process::{Child, Command, ExitStatus};

/// `_O_RDONLY`.
const READ_ONLY: i32 = 0;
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
    fn VirtualProtect(start: *mut c_void, bytes: usize, new: u32, old: *mut u32) -> i32;
    fn SetStdHandle(which: u32, handle: *mut c_void) -> i32;
    fn GetCurrentProcess() -> *mut c_void;
    fn TerminateProcess(process: *mut c_void, code: u32) -> i32;
    fn GetProcessAffinityMask(process: *mut c_void, allowed: *mut usize, system: *mut usize)
    -> i32;
    fn SetProcessAffinityMask(process: *mut c_void, mask: usize) -> i32;
    fn GetLogicalProcessorInformationEx(relation: u32, buffer: *mut u64, length: *mut u32) -> i32;
    fn GlobalMemoryStatusEx(status: *mut MemoryStatus) -> i32;
}

unsafe extern "C" {
    fn _open(path: *const std::ffi::c_char, flags: i32, ...) -> i32;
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
            && _dup2(_open(c"NUL".as_ptr(), READ_ONLY), 0) == 0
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

/// The logical processors of the fastest kind of core, in the first processor group.
fn performance_cores() -> usize {
    const RELATION_PROCESSOR_CORE: u32 = 0;
    // A core's record is six words: its kind and size, its flags and efficiency class, two that are
    // reserved or count its groups, and then its mask and its group.
    let mut records = [[0u64; 6]; 1024];
    let mut length = size_of_val(&records) as u32;
    // SAFETY: the buffer is as long as `length` says. If the call fails, it stays zero.
    unsafe {
        let buffer = records.as_mut_ptr().cast();
        GetLogicalProcessorInformationEx(RELATION_PROCESSOR_CORE, buffer, &mut length);
    }
    let cores = records.iter().filter(|core| core[0] >> 32 == 48 && core[5] as u16 == 0);
    let class = |core: &[u64; 6]| (core[1] >> 8) as u8;
    let fastest = cores.clone().map(class).max();
    cores.filter(|core| Some(class(core)) == fastest).fold(0, |all, core| all | core[4] as usize)
}

/// Keeps this process on the best `count` of the cores allowed. Returns whether the system did so.
pub fn pin_to_cores(count: usize) -> bool {
    let (mut allowed, mut system) = (0usize, 0);
    // SAFETY: the handle of the current process is always valid, and both pointers are to locals.
    unsafe {
        GetProcessAffinityMask(GetCurrentProcess(), &mut allowed, &mut system);
        let fast = allowed & performance_cores();
        if fast.count_ones() as usize >= count {
            allowed = fast;
        }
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

/// # Safety
/// The bytes must be whole pages of a mapping that nothing else uses.
pub(super) unsafe fn forbid_access(start: *mut u8, bytes: usize) -> io::Result<()> {
    const PAGE_NOACCESS: u32 = 1;
    // SAFETY: the caller vouches for the pages.
    match unsafe { VirtualProtect(start.cast(), bytes, PAGE_NOACCESS, &mut 0) } {
        0 => Err(io::Error::last_os_error()),
        _ => Ok(()),
    }
}
