//! Ways in which an installed library runs below its best. A comparison with it would then flatter
//! the other kernel.

use kernelmark_kernels::Isa;

use super::library::Vendor;

/// The generations of x86 vector instructions that matter to a matrix product, oldest first.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Vectors {
    BeforeAvx2,
    Avx2,
    Avx512,
}

impl Vectors {
    pub fn of_this_cpu() -> Option<Self> {
        match Isa::detect().name() {
            "avx2" => Some(Self::Avx2),
            "avx512" => Some(Self::Avx512),
            _ => None,
        }
    }

    /// Those that a library uses for the kind of core that it names. A name that is not known here
    /// is taken to be of a newer core.
    fn of_core(name: &str) -> Option<Self> {
        const BEFORE_AVX2: &str = "katmai coppermine northwood prescott banias atom core2 penryn \
            dunnington nehalem athlon opteron opteron_sse3 barcelona nano sandybridge bobcat \
            bulldozer piledriver steamroller unknown generic sse4_2 avx";
        const AVX2: &str = "haswell excavator zen zen2 zen3 avx2 avx2_e1";
        let is_in = |list: &str| list.split(' ').any(|known| known.eq_ignore_ascii_case(name));
        is_in(BEFORE_AVX2).then_some(Self::BeforeAvx2).or(is_in(AVX2).then_some(Self::Avx2))
    }
}

/// `core` is the library's own word for the code that it chose.
pub fn old_instructions(vendor: Vendor, core: &str, cpu: Vectors) -> Option<String> {
    Vectors::of_core(core).filter(|used| *used < cpu)?;
    let variable = vendor.isa_variable();
    let remedy = match std::env::var_os(variable) {
        Some(_) => format!("unset {variable}"),
        None => "install a newer build of it".to_owned(),
    };
    let (name, has) = (vendor.name(), if cpu == Vectors::Avx2 { "AVX2" } else { "AVX-512" });
    Some(format!("{name} runs its {core} code, which does not use this CPU's {has}; {remedy}"))
}

pub fn fewer_threads(vendor: Vendor, asked: usize, used: usize) -> Option<String> {
    (used < asked).then(|| {
        format!(
            "{} was asked for {asked} threads, but this build of it uses {used}; install one that is built for threads",
            vendor.name()
        )
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_code_for_an_older_cpu_is_named() {
        let warning = |core, cpu| old_instructions(Vendor::Blis, core, cpu);
        assert!(warning("Prescott", Vectors::Avx2).unwrap().contains("its Prescott code"));
        assert!(warning("zen3", Vectors::Avx512).unwrap().contains("AVX-512"));
        for (core, cpu) in [("Haswell", Vectors::Avx2), ("Cooperlake", Vectors::Avx512)] {
            assert_eq!(warning(core, cpu), None);
        }
    }
}
