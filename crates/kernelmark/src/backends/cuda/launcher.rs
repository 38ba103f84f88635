//! The kernels of `overhead`, launched through this backend or by the driver's bare entry points.

use std::ffi::c_void;
use std::ptr::null_mut;

use kernelmark_core::device::Binding;
use kernelmark_core::launcher::{Launcher, Submitter, Work};
use kernelmark_core::record::Style;
use kernelmark_core::{Error, Result};

use super::compiler::Source;
use super::context::{Context, Owned};
use super::ffi::Handle;
use super::ffi::driver::{Common, UNTIMED_EVENT};
use super::memory::DeviceBuffer;
use super::module::{Call, Function, Grid, Module};
use super::program::capture;
use super::{Gpu, once};

pub const OVERHEAD: Source =
    Source { name: "overhead.cu", text: include_str!("kernels/overhead.cu") };

/// A kernel with all that a launch of it needs.
struct Bound {
    function: Function,
    blocks: usize,
    threads: usize,
    arguments: Vec<u64>,
    _tensors: Vec<Binding>,
}

impl Bound {
    fn new(gpu: &Gpu, work: Work) -> Result<Self> {
        let (instance, tensors) = match work {
            Work::Empty { out } => ("empty<float>".to_owned(), vec![out]),
            Work::Count { out } => ("count<float>".to_owned(), vec![out]),
            Work::Tag { tag, out } => (format!("tag<{tag}ull>"), vec![out]),
            Work::Saxpy { x, out, .. } => ("saxpy<float>".to_owned(), vec![out, x]),
        };
        crate::backends::support::validate_work(work)?;
        let addresses = tensors.iter().map(|tensor| DeviceBuffer::address_of(tensor, &gpu.context));
        let (mut arguments, mut shape) = (addresses.collect::<Result<Vec<_>>>()?, (1, 1));
        if let Work::Saxpy { alpha, out, .. } = work {
            arguments.extend([alpha.to_bits().into(), out.bytes as u64 / 4]);
            shape = ((out.bytes / 4).div_ceil(1024), 256);
        }
        gpu.context.enter()?;
        let binary = gpu.compiler()?.compile(&OVERHEAD, &[&instance])?;
        let module = Module::load(&gpu.context, &binary)?;
        let function = module.function(&binary.symbols[0], &instance)?;
        let ((blocks, threads), _tensors) = (shape, tensors.into_iter().cloned().collect());
        Ok(Self { function, blocks, threads, arguments, _tensors })
    }

    fn call(&self) -> Result<Call> {
        let grid = Grid { blocks: self.blocks, block: [self.threads, 1] };
        // SAFETY: these are the kernel's arguments, `validate_work` has seen that the tensors are large
        // enough, and every owner of the call owns `self` too.
        unsafe { self.function.bind(grid, self.arguments.clone()) }
    }
}

impl Gpu {
    /// Two events, which take turns to mark the newest launch.
    fn markers(&self) -> Result<[Handle; 2]> {
        let (context, destroy) = (&self.context, self.context.driver.calls.destroy_event);
        // SAFETY: an event is destroyed by `destroy_event`.
        let make = || unsafe {
            Owned::new(context, "making an event", destroy, |calls, to| {
                (calls.create_event)(to, UNTIMED_EVENT)
            })
        };
        Ok(once(&self.markers, || Ok([make()?, make()?]))?.each_ref().map(|event| event.handle))
    }
}

impl Launcher for Gpu {
    fn submitter(&self, work: Work, style: Style) -> Result<Box<dyn Submitter + '_>> {
        let (bound, context, markers) = (Bound::new(self, work)?, &self.context, self.markers()?);
        match style {
            Style::Checked => {
                let call = bound.call()?;
                Ok(Box::new(Checked {
                    context,
                    launch: move || call.launch(),
                    markers,
                    _bound: bound,
                }))
            }
            Style::Raw => Ok(Box::new(Raw {
                calls: &context.driver.calls,
                stream: context.stream,
                pointers: (bound.arguments.iter())
                    .map(|word| std::ptr::from_ref(word).cast_mut().cast())
                    .collect(),
                markers,
                bound,
            })),
            _ => Err(Error::unsupported(format!("{} has no {style} style", self.info.backend))),
        }
    }

    fn graph(&self, work: Work, launches: u64) -> Result<Box<dyn Submitter + '_>> {
        let (bound, context) = (Bound::new(self, work)?, &self.context);
        let call = bound.call()?;
        let graph = capture(context, || (0..launches).try_for_each(|_| call.launch()))?;
        let launch = move || {
            // All of it: naming only the handle would move that alone, and destroy the graph.
            let graph = &graph;
            // SAFETY: the graph is live, and the submitter keeps what its launches use.
            context.call("launching a graph", |calls| unsafe {
                (calls.replay)(graph.handle, context.stream)
            })
        };
        Ok(Box::new(Checked { context, launch, markers: self.markers()?, _bound: bound }))
    }
}

/// Each call ties the thread to the card, and has its status looked at.
struct Checked<'a, F> {
    context: &'a Context,
    launch: F,
    markers: [Handle; 2],
    _bound: Bound,
}

impl<F: Fn() -> Result<()>> Submitter for Checked<'_, F> {
    fn record(&mut self, launches: u64) -> Result<()> {
        (0..launches).try_for_each(|_| (self.launch)())
    }

    /// A stream has no command buffers: each launch is handed over as it is made.
    fn submit(&mut self) -> Result<()> {
        Ok(())
    }

    fn wait(&mut self) -> Result<()> {
        self.context.wait()
    }

    fn dispatch_ahead(&mut self) -> Result<()> {
        (self.launch)()?;
        self.markers.swap(0, 1);
        let (context, [newest, last]) = (self.context, self.markers);
        // SAFETY: the events and the stream are live. Waiting for an unrecorded event is allowed.
        unsafe {
            context
                .call("marking a launch", |calls| (calls.record_event)(newest, context.stream))?;
            context.call("waiting for the GPU", |calls| (calls.wait_for_event)(last))
        }
    }
}

/// The entry points alone. The thread stays tied to the card from when the kernel was loaded, and
/// a launch that fails is found by the check.
struct Raw {
    calls: &'static Common,
    stream: Handle,
    /// Into the arguments of `bound`.
    pointers: Vec<*mut c_void>,
    markers: [Handle; 2],
    bound: Bound,
}

impl Submitter for Raw {
    fn record(&mut self, launches: u64) -> Result<()> {
        let (launch, function) = (self.calls.launch, self.bound.function.handle());
        let (blocks, threads) = (self.bound.blocks as u32, self.bound.threads as u32);
        let (stream, arguments) = (self.stream, self.pointers.as_mut_ptr());
        for _ in 0..launches {
            // SAFETY: as in `Bound::call`.
            unsafe {
                launch(function, blocks, 1, 1, threads, 1, 1, 0, stream, arguments, null_mut())
            };
        }
        Ok(())
    }

    fn submit(&mut self) -> Result<()> {
        Ok(())
    }

    fn wait(&mut self) -> Result<()> {
        // SAFETY: the kernel's module keeps the stream's context alive.
        unsafe { (self.calls.wait_for_stream)(self.stream) };
        Ok(())
    }

    fn dispatch_ahead(&mut self) -> Result<()> {
        self.record(1)?;
        self.markers.swap(0, 1);
        // SAFETY: as for `Checked`.
        unsafe {
            (self.calls.record_event)(self.markers[0], self.stream);
            (self.calls.wait_for_event)(self.markers[1]);
        }
        Ok(())
    }
}
