//! Looking for hazards in kernels that have their results.

use kernelmark_core::Result;
use kernelmark_core::record::{Assumption, Entry, Finding, Hazard, Status};
use kernelmark_core::rig::KernelArm;
use serde::{Deserialize, Serialize};

use super::{Observed, Phase};

/// What a hazard does to a result.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum HazardPolicy {
    /// None is looked for. A coordinator of the first release expects this.
    #[default]
    Ignore,
    Note,
    Strict,
}

/// One hazard to look for in one of a task's kernels.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct HazardProbe {
    pub side: usize,
    hazard: Hazard,
    needs_alignment: bool,
}

/// It returns the evidence, if the kernel has the hazard.
pub type Prober<'a> = &'a mut dyn FnMut(HazardProbe) -> Result<Option<String>>;

impl HazardPolicy {
    /// Probes each kernel that passed for each hazard that it has not declared.
    pub fn apply(self, entry: &mut Entry, mut probe: impl FnMut(HazardProbe) -> Option<String>) {
        let mut has_failed = vec![false; entry.results.len()];
        for (side, result) in entry.results.iter_mut().enumerate() {
            if self == Self::Ignore || !matches!(result.status, Status::Ok | Status::Unverified) {
                continue;
            }
            let mut needs_alignment = result.assumes.contains(&Assumption::Aligned);
            for hazard in Hazard::ALL {
                if !result.assumes.contains(&hazard.assumption())
                    && let Some(evidence) = probe(HazardProbe { side, hazard, needs_alignment })
                {
                    needs_alignment |= hazard == Hazard::Alignment;
                    result.add_hazard(hazard, &evidence, self == Self::Strict);
                }
            }
            has_failed[side] = result.status == Status::Wrong;
        }
        // A wrong kernel has no time, so it is neither compared nor ranked.
        for (finding, failed) in entry.findings_mut().zip(&has_failed[1..]) {
            if *failed || has_failed[0] {
                *finding = Finding::default();
            }
        }
        if has_failed.contains(&true) {
            entry.results.iter_mut().for_each(|result| result.rank = None);
        }
    }
}

impl HazardProbe {
    pub(super) fn run(self, arm: &mut Observed<KernelArm>) -> Result<Option<String>> {
        match self.hazard {
            Hazard::Scratch => arm.enter(Phase::Check).probe_scratch(),
            Hazard::Alignment => arm.enter(Phase::Check).probe_alignment(),
            Hazard::Overread => {
                arm.enter(Phase::Check).probe_overread(self.needs_alignment).map(|()| None)
            }
            hazard => {
                let all = arm.enter(Phase::Reference).special_values(hazard);
                let mut found = all.iter().map(|it| arm.enter(Phase::Check).probe_values(it));
                found.find_map(Result::transpose).transpose()
            }
        }
    }
}
