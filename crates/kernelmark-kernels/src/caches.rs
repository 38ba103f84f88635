//! The sizes of this CPU's data caches.

use std::sync::OnceLock;

/// Data cache sizes in bytes. `None` is a level that is absent or that the system does not report.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Caches {
    /// One core's first-level data cache.
    pub l1: Option<usize>,
    /// One second-level cache. On most CPUs each core has its own.
    pub l2: Option<usize>,
    /// One third-level cache, shared by a group of cores.
    pub l3: Option<usize>,
}

impl Caches {
    /// Asks the CPU on x86-64, and Linux or macOS elsewhere. The answer is remembered.
    pub fn detect() -> Self {
        static DETECTED: OnceLock<Caches> = OnceLock::new();
        *DETECTED.get_or_init(|| from_cpuid().or_else(from_system).unwrap_or_default())
    }

    /// From `(level, bytes)` pairs; `None` if they name no cache.
    fn from_levels(levels: impl Iterator<Item = (u32, usize)>) -> Option<Self> {
        let mut caches = Self::default();
        for (level, bytes) in levels.filter(|&(_, bytes)| bytes > 0) {
            match level {
                1 => caches.l1 = Some(bytes),
                2 => caches.l2 = Some(bytes),
                3 => caches.l3 = Some(bytes),
                _ => {}
            }
        }
        (caches != Self::default()).then_some(caches)
    }
}

/// The cache sizes that blocking is planned for, in floats.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Capacity {
    pub l1: usize,
    pub l2: usize,
    pub l3: usize,
}

impl From<Caches> for Capacity {
    /// Unknown levels get modest sizes. The upper limits stand in for one core's share of a cache
    /// that a cluster shares, and the lower ones guard against a hypervisor's inventions.
    fn from(caches: Caches) -> Self {
        let floats =
            |bytes: Option<usize>, unknown_kib: usize, least_kib: usize, most_kib: usize| {
                bytes.unwrap_or(unknown_kib << 10).clamp(least_kib << 10, most_kib << 10)
                    / size_of::<f32>()
            };
        Self {
            l1: floats(caches.l1, 32, 16, 128),
            l2: floats(caches.l2, 512, 256, 2048),
            l3: floats(caches.l3, 8192, 4096, 32768),
        }
    }
}

#[cfg(target_arch = "x86_64")]
fn from_cpuid() -> Option<Caches> {
    use std::arch::x86_64::__cpuid_count;
    const INTEL_LEAF: u32 = 4;
    const AMD_LEAF: u32 = 0x8000_001D;
    const INSTRUCTION_CACHE: u32 = 2;

    let supported = |&leaf: &u32| __cpuid_count(leaf & 0x8000_0000, 0).eax >= leaf;
    [AMD_LEAF, INTEL_LEAF].into_iter().filter(supported).find_map(|leaf| {
        let levels = (0..16)
            .map(|index| __cpuid_count(leaf, index))
            .take_while(|cache| cache.eax & 31 != 0)
            .filter(|cache| cache.eax & 31 != INSTRUCTION_CACHE)
            .map(|cache| {
                let (ways, partitions, line) =
                    (cache.ebx >> 22, (cache.ebx >> 12) & 0x3FF, cache.ebx & 0xFFF);
                let counts =
                    [ways, partitions, line, cache.ecx].map(|less_one| less_one as usize + 1);
                ((cache.eax >> 5) & 7, crate::error::product(&counts).unwrap_or(0))
            });
        Caches::from_levels(levels)
    })
}

#[cfg(not(target_arch = "x86_64"))]
fn from_cpuid() -> Option<Caches> {
    None
}

#[cfg(not(target_os = "macos"))]
fn from_system() -> Option<Caches> {
    Caches::from_levels((0..8).filter_map(|index| {
        let read = |name| {
            std::fs::read_to_string(format!(
                "/sys/devices/system/cpu/cpu0/cache/index{index}/{name}"
            ))
            .ok()
        };
        read("type").filter(|kind| kind.trim() != "Instruction")?;
        let kib: usize = read("size")?.trim().strip_suffix('K')?.parse().ok()?;
        Some((read("level")?.trim().parse().ok()?, kib.checked_mul(1024)?))
    }))
}

#[cfg(target_os = "macos")]
fn from_system() -> Option<Caches> {
    use std::ffi::{CStr, c_char, c_int, c_void};
    unsafe extern "C" {
        fn sysctlbyname(
            name: *const c_char,
            old: *mut c_void,
            old_len: *mut usize,
            new: *mut c_void,
            new_len: usize,
        ) -> c_int;
    }
    let read = |name: &CStr| {
        let (mut bytes, mut len) = (0_u64, size_of::<u64>());
        // SAFETY: the name ends in a NUL, and `len` is the size of the buffer.
        let status = unsafe {
            sysctlbyname(name.as_ptr(), (&raw mut bytes).cast(), &mut len, std::ptr::null_mut(), 0)
        };
        (status == 0).then_some(bytes as usize)
    };
    // Later entries win: `perflevel0` is the performance cores, where there are two kinds.
    let names = [
        (1, c"hw.l1dcachesize"),
        (2, c"hw.l2cachesize"),
        (3, c"hw.l3cachesize"),
        (1, c"hw.perflevel0.l1dcachesize"),
        (2, c"hw.perflevel0.l2cachesize"),
    ];
    Caches::from_levels(names.into_iter().filter_map(|(level, name)| Some((level, read(name)?))))
}
