//! Host functions that launch their own work: a `.cu` with `launch = "host"`, or a ready library.

use std::ptr::null_mut;
use std::rc::Rc;

use kernelmark_core::device::Launch;
use kernelmark_core::{Error, Result};

use super::nvcc::{Nvcc, Target};
use super::{driver_table, word};
use crate::backends::cuda::Gpu;
use crate::backends::cuda::context::{Context, Owned};
use crate::backends::cuda::ffi::Handle;
use crate::backends::cuda::ffi::driver::UNTIMED_EVENT;
use crate::backends::cuda::ffi::function::StreamWaits;
use crate::backends::cuda::program::Places;
use crate::files::host::{self, Built, Library};
use crate::files::{Argument, Cache, Recipe};

/// A call's launches cannot be counted, so it is taken for this many of those that a held stream has
/// room for.
const LAUNCHES_IN_A_CALL: u64 = 4;

pub fn build(gpu: &Gpu, cache: &Cache, recipe: &Recipe) -> Result<Built> {
    if recipe.file.language().is_library() {
        return host::build(cache, recipe);
    }
    let target = Target::of_card(&gpu.context);
    Nvcc::find(target.vendor)?.cached_library(cache, &target, recipe)
}

pub fn prepare<'a>(
    gpu: &'a Gpu,
    recipe: &Recipe,
    places: Places,
    copies: usize,
) -> Result<Box<dyn Launch + 'a>> {
    let (cache, context) = (Cache::open()?, &gpu.context);
    let built = build(gpu, &cache, recipe)?;
    // The runtime takes up the context that is current, and finds the driver's functions with no `-lcuda`.
    context.enter()?;
    context.driver.vendor.facts().driver.share_symbols();
    let words = |copy| recipe.fields().map(|field| word(field, &places, copy, context)).collect();
    let takes_stream = recipe.fields().any(|field| matches!(field, Argument::Stream));
    let stream = if takes_stream { "its own stream" } else { "the default stream" };
    Ok(Box::new(HostCalls {
        context,
        library: Library::load(&built)?,
        words: (0..copies).map(words).collect(),
        bridge: (!takes_stream).then(|| Bridge::new(context)).transpose()?,
        detail: format!("{}: launched by host code, on {stream}", built.description),
        _places: places,
    }))
}

/// Ties the default stream into the timed one. The default stream itself waits for every stream that
/// was not made non-blocking, so their work is inside the time too.
struct Bridge {
    calls: StreamWaits,
    event: Owned,
}

impl Bridge {
    fn new(context: &Rc<Context>) -> Result<Self> {
        let destroy = context.driver.calls.destroy_event;
        // SAFETY: it writes one event.
        let event = unsafe {
            Owned::new(context, "making an event", destroy, |calls, to| {
                (calls.create_event)(to, UNTIMED_EVENT)
            })
        };
        Ok(Self { calls: driver_table(context, StreamWaits::load)?, event: event? })
    }

    /// Makes all later work on `next` wait for what `first` has now.
    fn order(&self, first: Handle, next: Handle) -> Result<()> {
        const DOING: &str = "joining the default stream";
        let Owned { context, handle: event, .. } = &self.event;
        // SAFETY: the event and both streams are live. A wait is for the event as it was last recorded.
        unsafe {
            context.call(DOING, |calls| (calls.record_event)(*event, first))?;
            context.call(DOING, |_| (self.calls.wait_for_event)(next, *event, 0))
        }
    }
}

struct HostCalls<'a> {
    context: &'a Context,
    library: Library,
    /// By copy.
    words: Vec<Vec<u64>>,
    /// Present if the code is not told which stream to use.
    bridge: Option<Bridge>,
    detail: String,
    _places: Places,
}

impl Launch for HostCalls<'_> {
    fn launch(&mut self, copy: usize) -> Result<()> {
        self.repeat(copy, 1)
    }

    /// Host code may allocate or wait, so it is never captured as a graph.
    fn repeat(&mut self, copy: usize, calls: u64) -> Result<()> {
        let (context, default_stream) = (self.context, null_mut());
        context.enter()?;
        self.bridge.iter().try_for_each(|bridge| bridge.order(context.stream, default_stream))?;
        for _ in 0..calls {
            // SAFETY: there is a word for each argument, and the tensors are kept. The code itself is
            // trusted, as `KernelFile` says.
            unsafe { (self.library.call)(self.words[copy].as_ptr()) };
            context.count_launches(LAUNCHES_IN_A_CALL);
        }
        self.bridge.iter().try_for_each(|bridge| bridge.order(default_stream, context.stream))?;
        self.library.take_error().map_or(Ok(()), |cause| {
            Err(Error::failed(format!("its host code left an error with the runtime: {cause}"))
                .with_help("check the sizes of its launches, and that the compiler is no newer than the driver"))
        })
    }

    fn picks_its_own_streams(&self) -> bool {
        true
    }

    fn detail(&self) -> Option<String> {
        Some(self.detail.clone())
    }
}
