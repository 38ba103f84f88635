//! Ways in which a kernel that passed its check may still fail its next user.

use super::BenchResult;
use crate::words::word_enum;
use crate::{Error, ErrorKind};

word_enum! {
    /// A condition outside the check's promises, under which a kernel fails.
    Hazard, "hazard" {
        /// It turns a NaN in its input into a number, where the reference keeps it.
        Nan = "nan",
        /// It fails on infinities that the operation is defined for, such as masked scores.
        Infinity = "infinity",
        /// It fails when its scratch starts dirty.
        Scratch = "scratch",
        /// It fails when tensors are aligned only to their element.
        Alignment = "alignment",
        /// It reads outside a tensor without using what it read.
        Overread = "overread",
    }
}

word_enum! {
    /// Something that a kernel's author knows it to rely on. It silences the matching hazards.
    Assumption, "assumption" {
        /// No input is NaN or infinite.
        Finite = "finite",
        /// Tensors start at a multiple of 256 bytes.
        Aligned = "aligned",
        /// The memory around each tensor may be read.
        Padded = "padded",
        /// Scratch starts as zeros, or as the kernel's last call left it.
        ZeroedScratch = "zeroed-scratch",
    }
}

impl Hazard {
    /// In the order of probing. The probe for `Overread` must know the outcome for `Alignment`.
    #[doc(hidden)]
    pub const ALL: [Self; 5] =
        [Self::Nan, Self::Infinity, Self::Scratch, Self::Alignment, Self::Overread];

    /// The assumption that silences it.
    pub fn assumption(self) -> Assumption {
        match self {
            Self::Nan | Self::Infinity => Assumption::Finite,
            Self::Scratch => Assumption::ZeroedScratch,
            Self::Alignment => Assumption::Aligned,
            Self::Overread => Assumption::Padded,
        }
    }

    fn symptom_and_remedy(self) -> (&'static str, &'static str) {
        match self {
            Self::Nan => ("it loses a NaN in its input", "write comparisons so that NaN passes"),
            Self::Infinity => (
                "it fails on inputs masked with -inf",
                "avoid subtracting one infinity from another",
            ),
            Self::Scratch => ("it fails when its scratch starts dirty", "clear it on each call"),
            Self::Alignment => {
                ("it fails on tensors aligned only to their element", "use unaligned loads")
            }
            Self::Overread => ("it reads outside a tensor", "mask the first and last loads"),
        }
    }
}

impl BenchResult {
    /// Lists a hazard with a note, or if `is_strict`, makes the result wrong and drops its times.
    #[doc(hidden)]
    pub fn add_hazard(&mut self, hazard: Hazard, evidence: &str, is_strict: bool) {
        self.check.iter_mut().for_each(|check| check.hazards.push(hazard));
        let (symptom, remedy) = hazard.symptom_and_remedy();
        let message = format!("hazard `{hazard}`: {symptom} ({evidence})");
        let help = format!("{remedy}, or declare `assumes = [\"{}\"]`", hazard.assumption());
        if !is_strict || self.reason.is_some() {
            return self.warnings.push(format!("{message}; {help}"));
        }
        self.fail(&Error::new(ErrorKind::Wrong, message).with_help(help));
        self.forget_times();
    }
}
