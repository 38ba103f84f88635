//! Checked calls on other parameters than those that a kernel was prepared with.
//!
//! A kernel is promised that its parameters stay as they are, so a wrong answer on others is a fault
//! only if the kernel is shown to have taken them in.

use super::KernelArm;
use super::checking::{Call, hash_of};
use crate::Result;
use crate::check::{Probe, Standard};

/// When a kernel reads its parameters, as far as is known.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Reads {
    /// This is assumed until it fails, which spares most kernels from being prepared again.
    #[default]
    OnEachCall,
    WhenPrepared,
    /// It keeps a copy that outlives being prepared again, as in a static variable.
    Once,
}

impl KernelArm<'_> {
    /// The call on a round that changes a parameter, unless it proves nothing. `control` gives that
    /// parameter new plain values. Afterwards the workspace holds its first contents again.
    pub(super) fn call_on_other_parameters(
        &mut self,
        probe: Probe,
        control: Probe,
        standard: Standard,
    ) -> Result<Option<Call>> {
        if self.reads == Reads::Once {
            return Ok(None);
        }
        let (call, was_prepared) = self.try_other_parameters(probe, control, standard);
        self.workspace.borrow_mut().load(Probe::First, standard)?;
        self.stage_transfers();
        if was_prepared {
            // The old launch would not do: it may share its repacked copy with the new ones.
            self.prepare_again()?;
        }
        call
    }

    /// Also returns whether the kernel was prepared with them.
    fn try_other_parameters(
        &mut self,
        probe: Probe,
        control: Probe,
        standard: Standard,
    ) -> (Result<Option<Call>>, bool) {
        let has_failed = |call: &Result<Option<Call>>| match call {
            Ok(call) => call.as_ref().is_some_and(|call| call.verdict.is_err()),
            Err(_) => true,
        };
        if self.reads == Reads::OnEachCall {
            let call = self.call_on(probe, standard);
            if !has_failed(&call) {
                return (call, false);
            }
            self.reads = Reads::WhenPrepared;
        }
        // A kernel that declines these parameters fails nobody silently.
        if !self.prepare_for(probe, standard) {
            return (Ok(None), false);
        }
        let call = self.call_on(probe, standard);
        if !has_failed(&call) {
            return (call, true);
        }
        let is_as_before =
            matches!(&call, Ok(Some(call)) if self.right_outputs.contains(&hash_of(&call.outputs)));
        let takes_them_in = !is_as_before
            && self.prepare_for(control, standard)
            && matches!(self.call_on(control, standard), Ok(Some(call)) if call.verdict.is_ok());
        if !takes_them_in {
            self.reads = Reads::Once;
        }
        (if takes_them_in { call } else { Ok(None) }, true)
    }

    /// Returns whether the kernel is now prepared with the parameters of `probe`.
    fn prepare_for(&mut self, probe: Probe, standard: Standard) -> bool {
        let is_loaded = self.workspace.borrow_mut().load(probe, standard);
        is_loaded.is_ok_and(|is_loaded| is_loaded) && self.prepare_again().is_ok()
    }

    fn prepare_again(&mut self) -> Result<()> {
        self.launch.rest();
        let problem = &self.workspace.borrow().problem;
        self.launch = self.kernel.prepare(self.device, problem, &self.bindings)?;
        Ok(())
    }
}
