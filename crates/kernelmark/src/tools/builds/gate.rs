//! What a regression gate makes of the cases that it could not compare.
//!
//! A slowdown can hide behind a new name, a new size or a kernel that no longer runs. So a case
//! that the old side had, and that got no verdict, trips the gate unless the user expects that.

use kernelmark_core::record::{BenchResult, Change, ChangeKind, Finding, Gate};

use crate::session::Settings;

#[derive(Clone, Copy)]
pub struct LostCases<'a> {
    is_gate: bool,
    /// A case may be lost if its `CASE/KERNEL` contains one of these.
    allowed: &'a [String],
}

impl<'a> LostCases<'a> {
    pub fn new(settings: &Settings, allowed: &'a [String]) -> Self {
        Self { is_gate: settings.comparing.fail_slower.is_some(), allowed }
    }

    fn is_allowed(&self, case: &str, kernel: &str) -> bool {
        self.allowed.iter().any(|name| format!("{case}/{kernel}").contains(name))
    }

    /// `has_pair` says whether the two sides have any case in common.
    pub fn judge_changes(&self, changes: &mut [Change], has_pair: bool) {
        for change in changes.iter_mut().filter(|_| self.is_gate) {
            let is_harmless =
                change.change == ChangeKind::New || self.is_allowed(&change.case, &change.kernel);
            change.gate = Some(if has_pair && is_harmless { Gate::Passed } else { Gate::Tripped });
        }
    }

    /// Judges a pair that got no verdict, although neither side was wrong or broken.
    pub fn judge_pair(&self, pair: [&BenchResult; 2], old_could_run: bool, finding: &mut Finding) {
        let has_failed = pair.iter().any(|it| it.status.is_accused() || it.status.is_broken());
        if self.is_gate && finding.gate.is_none() && !has_failed {
            let is_lost = old_could_run && !self.is_allowed(&pair[1].case, &pair[1].kernel);
            finding.gate = Some(if is_lost { Gate::Tripped } else { Gate::Undecided });
        }
    }
}
