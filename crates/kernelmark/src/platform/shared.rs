//! Memory that several processes map.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

use memmap2::{MmapOptions, MmapRaw};

/// An empty file that other processes can open by its path while this value lives.
pub struct SharedFile {
    _file: File,
    path: PathBuf,
}

impl SharedFile {
    pub fn new() -> io::Result<Self> {
        #[cfg(target_os = "linux")]
        if let Some(file) = Self::in_memory() {
            return Ok(file);
        }
        static COUNT: AtomicU64 = AtomicU64::new(0);
        loop {
            let name = format!(
                "kernelmark-{}-{}",
                std::process::id(),
                COUNT.fetch_add(1, Ordering::Relaxed)
            );
            let path = std::env::temp_dir().join(name);
            match File::create_new(&path) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
                file => return Ok(Self { _file: file?, path }),
            }
        }
    }

    /// Never written back to a disk, and gone even if this process is killed.
    #[cfg(target_os = "linux")]
    fn in_memory() -> Option<Self> {
        use std::os::fd::FromRawFd;
        // SAFETY: the name is a C string.
        let descriptor =
            Some(unsafe { libc::memfd_create(c"kernelmark".as_ptr(), libc::MFD_CLOEXEC) })
                .filter(|fd| *fd >= 0)?;
        // SAFETY: the descriptor is new, and nothing else owns it.
        let file = unsafe { File::from_raw_fd(descriptor) };
        let path = PathBuf::from(format!("/proc/{}/fd/{descriptor}", std::process::id()));
        path.exists().then_some(Self { _file: file, path })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Maps part of such a file, from any process, and lengthens it if need be.
    pub fn map(path: &Path, offset: u64, bytes: usize) -> io::Result<MmapRaw> {
        let file = File::options().read(true).write(true).open(path)?;
        if file.metadata()?.len() < offset + bytes as u64 {
            file.set_len(offset + bytes as u64)?;
        }
        MmapOptions::new().offset(offset).len(bytes).map_raw(&file)
    }
}

impl Drop for SharedFile {
    fn drop(&mut self) {
        // The one in memory has no name to remove.
        _ = std::fs::remove_file(&self.path);
    }
}

/// One number that a process can publish with no system call, and that outlives its crash.
pub struct SharedWord(MmapRaw);

impl SharedWord {
    pub fn open(path: &Path) -> io::Result<Self> {
        SharedFile::map(path, 0, size_of::<u64>()).map(Self)
    }

    pub fn get(&self) -> &AtomicU64 {
        // SAFETY: the mapping is page-aligned, lives as long as `self`, and is only used atomically.
        unsafe { AtomicU64::from_ptr(self.0.as_mut_ptr().cast()) }
    }
}
