//! The kernels of `overhead`, launched through this backend or straight on objc2-metal.

use std::rc::Rc;

use kernelmark_core::launcher::{Launcher, Submitter, Work};
use kernelmark_core::record::Style;
use kernelmark_core::{Error, Result};
use objc2::rc::autoreleasepool;
use objc2_metal::{MTLCommandBuffer, MTLCommandQueue};

use super::Metal;
use super::buffer::MetalBuffer;
use super::dispatch::{Argument, Dispatch, Library};
use super::messages::Messages;
use super::queue::{Newest, Queue, Recording};
use crate::backends::support::validate_work;

/// A group of 256 threads covers 1,024 elements.
const SAXPY: &str = "
kernel void probe(device float* out [[buffer(0)]], device const float* x [[buffer(1)]],
                  constant float& alpha [[buffer(2)]], constant uint& n [[buffer(3)]],
                  uint group [[threadgroup_position_in_grid]],
                  uint lane [[thread_position_in_threadgroup]]) {
    for (uint turn = 0; turn < 4; turn++) {
        uint index = (group * 4 + turn) * 256 + lane;
        if (index < n) out[index] += alpha * x[index];
    }
}";

impl Metal {
    fn probe(&self, work: Work) -> Result<Dispatch> {
        validate_work(work)?;
        let tensor = |binding| MetalBuffer::argument_of(binding, &self.queue);
        let one_thread = |element, body: &str, out| {
            let source =
                format!("kernel void probe(device {element}* out [[buffer(0)]]) {{ {body} }}");
            tensor(out).map(|out| (source, vec![out], (1, 1)))
        };
        let (source, arguments, (groups, threads)) = match work {
            Work::Empty { out } => one_thread("float", "", out)?,
            Work::Count { out } => one_thread("float", "out[0] += 1.0f;", out)?,
            Work::Tag { tag, out } => {
                let body = format!("out[0] = {}u; out[1] = {}u;", tag as u32, tag >> 32);
                one_thread("uint", &body, out)?
            }
            Work::Saxpy { alpha, x, out } => {
                let n = out.bytes / 4;
                let constants = [alpha.to_le_bytes(), (n as u32).to_le_bytes()];
                let mut arguments = vec![tensor(out)?, tensor(x)?];
                arguments.extend(constants.map(|bytes| Argument::Inline(bytes.into())));
                (SAXPY.to_owned(), arguments, (n.div_ceil(1024), 256))
            }
        };
        let source = format!("#include <metal_stdlib>\nusing namespace metal;\n{source}");
        let pipeline =
            Library::compile(&self.queue, "a probe", &source, None)?.pipeline("probe")?;
        // SAFETY: these are the kernel's arguments, and `validate_work` has seen to their sizes.
        unsafe { pipeline.bind([[groups, 1, 1], [threads, 1, 1]], arguments, &[]) }
    }
}

impl Launcher for Metal {
    fn submitter(&self, work: Work, style: Style) -> Result<Box<dyn Submitter + '_>> {
        let (queue, dispatch) = (self.queue.as_ref(), self.probe(work)?);
        Ok(match style {
            Style::Checked => Box::new(Checked { queue, call: [dispatch] }),
            Style::Unchecked | Style::Retained => Box::new(Typed {
                queue,
                call: [dispatch],
                retains_resources: style == Style::Retained,
                recorded: None,
                newest: queue.register_submitter(),
            }),
            Style::Autoreleased => Box::new(Messages::sent(queue, dispatch)?),
            Style::Raw => Box::new(Messages::resolved(queue, dispatch)?),
            _ => return Err(Error::unsupported(format!("metal has no {style} style"))),
        })
    }

    fn graph(&self, _: Work, _: u64) -> Result<Box<dyn Submitter + '_>> {
        Err(Error::unsupported("Metal has no graphs, and its indirect commands are not probed"))
    }
}

/// The path that the built-in kernels take.
struct Checked<'a> {
    queue: &'a Queue,
    call: [Dispatch; 1],
}

impl Submitter for Checked<'_> {
    fn record(&mut self, launches: u64) -> Result<()> {
        self.queue.launch(&self.call, launches)?;
        self.queue.end_recording();
        Ok(())
    }

    fn submit(&mut self) -> Result<()> {
        self.queue.commit();
        Ok(())
    }

    fn wait(&mut self) -> Result<()> {
        self.queue.wait_behind(0)
    }

    fn dispatch_ahead(&mut self) -> Result<()> {
        self.dispatch(1)?;
        self.queue.wait_behind(1)
    }
}

/// objc2-metal's methods, whose objects are retained and released one by one. No status is read.
struct Typed<'a> {
    queue: &'a Queue,
    call: [Dispatch; 1],
    /// Whether a command buffer keeps its pipelines and buffers alive. `call` does so anyway.
    retains_resources: bool,
    recorded: Option<Recording>,
    newest: Rc<Newest>,
}

impl Submitter for Typed<'_> {
    fn record(&mut self, launches: u64) -> Result<()> {
        autoreleasepool(|_| {
            let recording = self.recorded.insert(Recording::begin(match self.retains_resources {
                true => self.queue.raw.commandBuffer(),
                false => self.queue.raw.commandBufferWithUnretainedReferences(),
            })?);
            (0..launches).for_each(|_| recording.add(&self.call));
            recording.end();
            Ok(())
        })
    }

    fn submit(&mut self) -> Result<()> {
        if let Some(recording) = self.recorded.take() {
            self.newest.replace(Some(recording.commit()));
        }
        Ok(())
    }

    /// Every launch writes the same buffer, so the newest is the last to end.
    fn wait(&mut self) -> Result<()> {
        self.newest.take().inspect(|buffer| buffer.waitUntilCompleted());
        Ok(())
    }

    fn dispatch_ahead(&mut self) -> Result<()> {
        let last = self.newest.borrow().clone();
        self.dispatch(1)?;
        last.inspect(|buffer| buffer.waitUntilCompleted());
        Ok(())
    }
}

impl Drop for Typed<'_> {
    /// What is running may hold no reference of its own to `call`.
    fn drop(&mut self) {
        _ = self.wait();
    }
}
