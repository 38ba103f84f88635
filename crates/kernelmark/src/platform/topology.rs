//! Which cores share a cache, and which are the fast ones, as Linux tells it.

use std::fs;
use std::path::Path;

use super::read_number;

/// The cores of a list such as `0-3,8`.
fn cores_in(list: &str) -> Vec<usize> {
    let range = |part: &str| {
        let (first, last) = part.split_once('-').unwrap_or((part, part));
        Some(first.parse().ok()?..=last.parse().ok()?)
    };
    list.trim().split(',').filter_map(range).flatten().collect()
}

/// How many separate last-level caches `threads` threads may be spread over.
pub fn last_level_caches(threads: usize) -> usize {
    last_level_caches_under(Path::new("/")).clamp(1, threads.max(1))
}

fn last_level_caches_under(root: &Path) -> usize {
    let cpus = root.join("sys/devices/system/cpu");
    let online = cores_in(&fs::read_to_string(cpus.join("online")).unwrap_or_default());
    let sharers = |core: &usize| {
        let list = |level| cpus.join(format!("cpu{core}/cache/index{level}/shared_cpu_list"));
        (0..8).rev().find_map(|level| fs::read_to_string(list(level)).ok())
    };
    online.iter().filter_map(sharers).collect::<std::collections::HashSet<_>>().len()
}

/// `allowed` in the order to use them in: performance cores before efficiency cores, and within
/// each kind the last first, since the system's own work gathers on the first.
#[cfg_attr(not(target_os = "linux"), allow(dead_code, reason = "only Linux pins by it"))]
pub(super) fn best_first(root: &Path, mut allowed: Vec<usize>) -> Vec<usize> {
    // Intel's hybrid processors list their efficiency cores. Arm's give each core a capacity.
    let atoms =
        cores_in(&fs::read_to_string(root.join("sys/devices/cpu_atom/cpus")).unwrap_or_default());
    let capacity =
        |core| read_number(root.join(format!("sys/devices/system/cpu/cpu{core}/cpu_capacity")), "");
    allowed.sort_by_cached_key(|core| {
        std::cmp::Reverse((!atoms.contains(core), capacity(*core), *core))
    });
    allowed
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tree(files: impl IntoIterator<Item = (String, String)>) -> tempfile::TempDir {
        let root = tempfile::tempdir().unwrap();
        for (path, text) in files {
            let path = root.path().join("sys/devices").join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text + "\n").unwrap();
        }
        root
    }

    #[test]
    fn each_group_of_cores_has_a_last_level_cache_of_its_own() {
        let caches = (0..6).flat_map(|core| {
            let path = |level| format!("system/cpu/cpu{core}/cache/index{level}/shared_cpu_list");
            [(path(2), core.to_string()), (path(3), format!("{}-{}", core / 2 * 2, core | 1))]
        });
        let root = tree(caches.chain([("system/cpu/online".to_owned(), "0-3,4,5".to_owned())]));
        assert_eq!(last_level_caches_under(root.path()), 3);
    }

    #[test]
    fn efficiency_cores_come_last() {
        let order = |root: tempfile::TempDir| best_first(root.path(), vec![0, 1, 2, 3]);
        assert_eq!(order(tree([])), [3, 2, 1, 0]);
        assert_eq!(order(tree([("cpu_atom/cpus".to_owned(), "2-3".to_owned())])), [1, 0, 3, 2]);
        let capacities = [1024, 400, 1024, 400].into_iter().enumerate();
        let file = |(core, capacity)| {
            (format!("system/cpu/cpu{core}/cpu_capacity"), format!("{capacity}"))
        };
        assert_eq!(order(tree(capacities.map(file))), [2, 0, 3, 1]);
    }
}
