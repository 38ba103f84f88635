//! What the system says of its processor and memory.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::OnceLock;

/// The cores that this process could use when it first asked.
pub fn cores() -> usize {
    static CORES: OnceLock<usize> = OnceLock::new();
    *CORES.get_or_init(|| std::thread::available_parallelism().map_or(1, usize::from))
}

pub fn cpu_name() -> String {
    static NAME: OnceLock<String> = OnceLock::new();
    NAME.get_or_init(ask_cpu_name).clone()
}

fn ask_cpu_name() -> String {
    let from_linux = || {
        let text = fs::read_to_string("/proc/cpuinfo").ok()?;
        let line = ["model name", "CPU part"]
            .iter()
            .find_map(|key| text.lines().find(|line| line.starts_with(key)))?;
        Some(line.split_once(':')?.1.trim().to_owned())
    };
    let from_macos = || {
        cfg!(target_os = "macos")
            .then(|| stdout_of("sysctl", &["-n", "machdep.cpu.brand_string"]))?
    };
    let from_windows = || std::env::var("PROCESSOR_IDENTIFIER").ok();
    from_linux()
        .or_else(from_macos)
        .or_else(from_windows)
        .unwrap_or_else(|| std::env::consts::ARCH.to_owned())
}

/// What a program prints, if it runs and succeeds.
pub fn stdout_of(program: &str, args: &[&str]) -> Option<String> {
    let output = Command::new(program).args(args).stdin(Stdio::null()).output().ok()?;
    output.status.success().then(|| String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

/// The number after `label` in a file. With no label, the number that the file starts with.
pub fn read_number(path: impl AsRef<Path>, label: &str) -> Option<u64> {
    let text = fs::read_to_string(path).ok()?;
    let start = text
        .match_indices(label)
        .find(|(at, _)| *at == 0 || text.as_bytes()[at - 1].is_ascii_whitespace())?
        .0;
    text[start + label.len()..].split_whitespace().next()?.parse().ok()
}

/// The folders of this process's control group and of those above it, for one controller.
pub fn own_cgroup(root: &Path, controller: &str) -> Vec<PathBuf> {
    let memberships = fs::read_to_string(root.join("proc/self/cgroup")).unwrap_or_default();
    let mut folders = Vec::new();
    for (controllers, path) in
        memberships.lines().filter_map(|line| line.split_once(':')?.1.split_once(":/"))
    {
        // Version 2 has one tree, with no controllers named. Version 1 has a tree for each.
        if controllers.is_empty() || controllers.split(',').any(|name| name == controller) {
            let tree = root.join("sys/fs/cgroup").join(controllers);
            folders.extend(Path::new(path).ancestors().map(|group| tree.join(group)));
        }
    }
    folders
}

/// The bytes that this process can still take without being killed or made to swap.
pub fn free_memory() -> Option<u64> {
    #[cfg(windows)]
    return super::windows::available_memory();
    #[cfg(target_os = "macos")]
    return stdout_of("sysctl", &["-n", "hw.memsize"])?.parse().ok();
    #[cfg(not(any(windows, target_os = "macos")))]
    free_on_linux(Path::new("/"))
}

#[cfg(not(any(windows, target_os = "macos")))]
fn free_on_linux(root: &Path) -> Option<u64> {
    let of_machine = read_number(root.join("proc/meminfo"), "MemAvailable:").map(|kib| kib << 10);
    let address_space =
        read_number(root.join("proc/self/limits"), "Max address space").map(|limit| {
            limit.saturating_sub(
                read_number(root.join("proc/self/status"), "VmSize:").unwrap_or(0) << 10,
            )
        });
    let of_groups = own_cgroup(root, "memory").into_iter().filter_map(|group| {
        let limit = ["memory.max", "memory.limit_in_bytes"]
            .iter()
            .find_map(|file| read_number(group.join(file), ""))?;
        // Cached files are given back on demand, so only anonymous memory counts as used.
        let used = ["anon ", "total_rss "]
            .iter()
            .find_map(|label| read_number(group.join("memory.stat"), label));
        Some(limit.saturating_sub(used.unwrap_or(0)))
    });
    of_groups.chain(of_machine).chain(address_space).min()
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    #[test]
    fn the_tightest_limit_is_what_is_free() {
        let root = tempfile::tempdir().unwrap();
        let write = |path: &str, text: &str| {
            fs::create_dir_all(root.path().join(path).parent().unwrap()).unwrap();
            fs::write(root.path().join(path), text).unwrap();
        };
        write("proc/meminfo", "MemTotal: 900 kB\nMemAvailable: 800 kB\n");
        write("proc/self/cgroup", "0::/jobs/7\n");
        write("sys/fs/cgroup/jobs/7/memory.max", "max\n");
        assert_eq!(free_on_linux(root.path()), Some(800 << 10));
        write("sys/fs/cgroup/jobs/memory.max", "5000\n");
        write("sys/fs/cgroup/jobs/memory.stat", "inactive_anon 7\nanon 1000\nfile 3000\n");
        assert_eq!(free_on_linux(root.path()), Some(4000));
    }
}
