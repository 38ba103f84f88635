//! A device's way of launching, taken apart so that each step can be timed alone.

use crate::device::Binding;
use crate::record::Style;
use crate::{Error, Result};

/// The kernels that probe a driver.
#[derive(Clone, Copy)]
pub enum Work<'a> {
    /// One thread that does nothing, bound to `out` as a real kernel would be.
    Empty { out: &'a Binding },
    /// Adds 1 to the f32 at the start of `out`, which shows whether launches really run.
    Count { out: &'a Binding },
    /// Writes `tag` to the first eight bytes of `out`. The tag is part of the source, so no cache
    /// knows a new one.
    Tag { tag: u64, out: &'a Binding },
    /// `out += alpha·x` in f32, with `alpha` passed in the launch itself.
    Saxpy { alpha: f32, x: &'a Binding, out: &'a Binding },
}

pub trait Launcher {
    /// Compiles `work` and binds it, to be launched in `style`.
    fn submitter(&self, work: Work, style: Style) -> Result<Box<dyn Submitter + '_>>;

    /// The same with `launches` launches captured as a graph. Each launch of the result replays it.
    fn graph(&self, _work: Work, _launches: u64) -> Result<Box<dyn Submitter + '_>> {
        Err(Error::unsupported("this backend has no graphs"))
    }
}

/// One kernel, and the calls that launch it.
pub trait Submitter {
    /// Records one submission of `launches` launches, and waits for nothing.
    fn record(&mut self, launches: u64) -> Result<()>;

    /// Hands the device what was last recorded, and waits for nothing.
    fn submit(&mut self) -> Result<()>;

    /// Returns when all that was submitted has finished.
    fn wait(&mut self) -> Result<()>;

    /// Records and submits, as the backend's kernels do.
    fn dispatch(&mut self, launches: u64) -> Result<()> {
        self.record(launches)?;
        self.submit()
    }

    /// Submits one launch, and then waits for the launch that the last such call submitted.
    fn dispatch_ahead(&mut self) -> Result<()>;
}
