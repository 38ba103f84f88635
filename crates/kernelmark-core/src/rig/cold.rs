//! Cold samples, and one eviction that serves several of them.
//!
//! A CPU takes tens of milliseconds to evict its caches. Samples that far apart are few, and meet
//! different noise. So the arms of a comparison take turns on the copies of the tensors that are still cold.

use super::KernelArm;
use crate::Result;
use crate::device::{Cache, Clock};

/// Which copies of a rig's tensors a sample may use without evicting.
#[derive(Clone, Copy, Default)]
pub(super) enum ColdCopies {
    #[default]
    None,
    /// All of them, once the next sample has evicted.
    AfterEviction,
    /// This one, and those after it.
    From(usize),
}

impl KernelArm<'_> {
    /// See [`Arm::share_next_eviction`](crate::arm::Arm::share_next_eviction).
    pub(super) fn ready_copies(&mut self) -> Result<u64> {
        use crate::arm::Arm;
        // There is only one copy of a scratch tensor, and a transfer would warm the host's side.
        let can_share = self.cache == Cache::Cold
            && self.device.info().shares_host_memory
            && self.traits().clock == Clock::Host
            && !self.has_scratch
            && self.transfers.is_none();
        if !can_share {
            return Ok(0);
        }
        self.workspace.borrow_mut().load_for_timing(self.standard)?;
        self.restore()?;
        self.cold_copies.set(ColdCopies::AfterEviction);
        Ok(self.bindings.len() as u64)
    }

    /// The first of `calls` copies that are cold and hold their starting values, if an eviction is
    /// being shared and has that many left.
    pub(super) fn claim_cold_copies(&mut self, calls: u64) -> Result<Option<usize>> {
        let first = match self.cold_copies.take() {
            ColdCopies::None => return Ok(None),
            ColdCopies::AfterEviction => self.evict_if_cold().map(|()| 0)?,
            ColdCopies::From(first) => first,
        };
        Ok((first as u64 + calls <= self.bindings.len() as u64).then_some(first))
    }

    pub(super) fn evict_if_cold(&mut self) -> Result<()> {
        let caveat = if self.cache == Cache::Cold { self.device.evict_caches()? } else { None };
        let caveat = caveat.filter(|caveat| !self.warnings.contains(caveat));
        self.warnings.extend(caveat);
        Ok(())
    }
}
