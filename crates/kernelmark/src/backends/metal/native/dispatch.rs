//! Compiling Metal's shading language, and launches with nothing left to work out.

use std::ptr::NonNull;

use kernelmark_core::graph::Slot;
use kernelmark_core::units::bytes;
use kernelmark_core::{Error, Result};
use objc2::rc::{Retained, autoreleasepool};
use objc2::runtime::ProtocolObject;
use objc2_foundation::{NSError, NSString};
use objc2_metal::{
    MTLBuffer, MTLCompileOptions, MTLComputeCommandEncoder, MTLComputePipelineState, MTLDevice,
    MTLFunction, MTLFunctionType, MTLLanguageVersion, MTLLibrary, MTLSize,
};

use super::Object;
use super::queue::Queue;
use crate::backends::metal::translate::{LANGUAGE, Translation, translate};
use crate::backends::wgsl::shader::Shader;

/// The size of a function's table of buffers.
const MOST_ARGUMENTS: usize = 31;
/// The most that `setBytes` takes.
const MOST_INLINE_BYTES: usize = 4096;

type State = Object<dyn MTLComputePipelineState>;

#[derive(Clone)]
pub enum Argument {
    /// A buffer, and the offset of the first byte.
    Buffer(Object<dyn MTLBuffer>, usize),
    /// A constant, which is passed in the launch itself.
    Inline(Vec<u8>),
}

/// Compiled source. `name` stands for it in errors.
pub struct Library<'a> {
    queue: &'a Queue,
    raw: Object<dyn MTLLibrary>,
    name: &'a str,
}

impl<'a> Library<'a> {
    pub fn compile(
        queue: &'a Queue,
        name: &'a str,
        source: &str,
        options: Option<&MTLCompileOptions>,
    ) -> Result<Self> {
        autoreleasepool(|_| {
            let raw = queue
                .device
                .newLibraryWithSource_options_error(&NSString::from_str(source), options);
            raw.map(|raw| Self { queue, raw, name }).map_err(|error| {
                Error::failed(format!(
                    "Metal cannot compile {name}\n{}",
                    error.localizedDescription()
                ))
            })
        })
    }

    pub fn pipeline(&self, entry: &str) -> Result<Pipeline> {
        self.pipeline_by(entry, |function| {
            self.queue.device.newComputePipelineStateWithFunction_error(function)
        })
    }

    /// The pipeline that `make` makes of the kernel called `entry`.
    pub fn pipeline_by(
        &self,
        entry: &str,
        make: impl FnOnce(&ProtocolObject<dyn MTLFunction>) -> Result<State, Retained<NSError>>,
    ) -> Result<Pipeline> {
        let Self { queue, raw, name } = self;
        autoreleasepool(|_| {
            let function = raw.newFunctionWithName(&NSString::from_str(entry));
            let function = function.ok_or_else(|| {
                let known: Vec<String> =
                    raw.functionNames().to_vec().iter().map(|name| name.to_string()).collect();
                Error::failed(format!("{name} has no kernel called {entry}"))
                    .with_help(format!("it has: {}", known.join(", ")))
            })?;
            // Metal would end the process on either.
            if function.functionType() != MTLFunctionType::Kernel
                || function.functionConstantsDictionary().count() > 0
            {
                let message = format!("{name}: {entry} is no kernel, or has function constants");
                return Err(Error::failed(message)
                    .with_help("mark it `kernel`, and make each constant a macro or a tunable"));
            }
            let raw = make(&function).map_err(|error| {
                let cause = error.localizedDescription();
                Error::failed(format!("Metal cannot make a pipeline of {name}: {cause}"))
            })?;
            let most_shared = queue.device.maxThreadgroupMemoryLength();
            Ok(Pipeline { raw, name: (*name).to_owned(), most_shared })
        })
    }
}

pub struct Pipeline {
    raw: State,
    name: String,
    most_shared: usize,
}

impl Pipeline {
    /// Argument `n` is `[[buffer(n)]]`, and likewise for the bytes of `[[threadgroup(n)]]`. Metal
    /// ends the process on a launch past its limits, so they are checked here.
    ///
    /// # Safety
    /// The arguments are those that the kernel takes, and with this grid it stays within them.
    pub unsafe fn bind(
        &self,
        [grid, block]: [[usize; 3]; 2],
        arguments: Vec<Argument>,
        threadgroup_bytes: &[usize],
    ) -> Result<Dispatch> {
        let threadgroup_bytes: Vec<usize> =
            threadgroup_bytes.iter().map(|bytes| bytes.next_multiple_of(16)).collect();
        let shared =
            self.raw.staticThreadgroupMemoryLength() + threadgroup_bytes.iter().sum::<usize>();
        let threads = block.iter().fold(1, |threads: usize, side| threads.saturating_mul(*side));
        let inline = arguments.iter().map(|argument| match argument {
            Argument::Inline(bytes) => bytes.len(),
            Argument::Buffer(..) => 0,
        });
        let (number, size) = (|n: usize| n.to_string(), |n: usize| bytes(n as f64));
        let limits: [(_, _, _, &dyn Fn(usize) -> String); 5] = [
            (threads, self.raw.maxTotalThreadsPerThreadgroup(), "threads in a group", &number),
            (grid.into_iter().max().unwrap_or(0), u32::MAX as usize, "groups on a side", &number),
            (arguments.len(), MOST_ARGUMENTS, "buffers", &number),
            (shared, self.most_shared, "of threadgroup memory", &size),
            (inline.max().unwrap_or(0), MOST_INLINE_BYTES, "of constants", &size),
        ];
        if let Some((needed, most, what, spell)) = limits.iter().find(|limit| limit.0 > limit.1) {
            let (name, needed, most) = (&self.name, spell(*needed), spell(*most));
            let message = format!("{name} needs {needed} {what}, and this device allows it {most}");
            return Err(Error::unsupported(message).with_help("use smaller sizes"));
        }
        if threads == 0 || grid.contains(&0) {
            return Err(Error::failed(format!("{} is launched with no threads", self.name)));
        }
        let [grid, block] =
            [grid, block].map(|[width, height, depth]| MTLSize { width, height, depth });
        Ok(Dispatch { pipeline: self.raw.clone(), arguments, threadgroup_bytes, grid, block })
    }
}

/// A built-in shader, translated and compiled.
pub struct Translated<'a> {
    shader: &'a Shader,
    translation: Translation,
    pipeline: Pipeline,
}

impl<'a> Translated<'a> {
    pub fn compile(queue: &Queue, shader: &'a Shader) -> Result<Self> {
        let (translation, options) = (translate(shader)?, MTLCompileOptions::new());
        let (major, minor) = (usize::from(LANGUAGE.0), usize::from(LANGUAGE.1));
        options.setLanguageVersion(MTLLanguageVersion(major << 16 | minor));
        let library = Library::compile(queue, shader.name, &translation.source, Some(&options))?;
        Ok(Self { shader, pipeline: library.pipeline(&translation.entry)?, translation })
    }

    /// `find` gives the start of a slot.
    pub fn bind(&self, find: impl Fn(Slot) -> Argument) -> Result<Dispatch> {
        let Shader { name, groups, threads, operands, .. } = self.shader;
        let arguments = operands.iter().map(|(_, place)| match find(place.slot) {
            Argument::Buffer(buffer, start) => {
                let offset = start + place.start * place.dtype.size();
                crate::backends::support::ensure_holds(buffer.length(), offset, place.bytes())?;
                Ok(Argument::Buffer(buffer, offset))
            }
            Argument::Inline(_) => Err(Error::failed(format!("{name} takes only buffers"))),
        });
        let sizes = Ok(Argument::Inline(self.translation.sizes.clone()));
        let arguments = arguments.chain([sizes]).collect::<Result<_>>()?;
        let shape = [[*groups, 1, 1], [*threads, 1, 1]];
        // SAFETY: the source is this crate's own, and stays within its places, which were checked.
        unsafe { self.pipeline.bind(shape, arguments, &self.translation.threadgroup_bytes) }
    }
}

pub struct Dispatch {
    pub pipeline: State,
    pub arguments: Vec<Argument>,
    threadgroup_bytes: Vec<usize>,
    pub grid: MTLSize,
    pub block: MTLSize,
}

impl Dispatch {
    pub fn encode(&self, encoder: &ProtocolObject<dyn MTLComputeCommandEncoder>) {
        encoder.setComputePipelineState(&self.pipeline);
        // SAFETY: `bind` checked the limits, and its caller vouched for the arguments.
        unsafe {
            for (index, argument) in self.arguments.iter().enumerate() {
                match argument {
                    Argument::Buffer(buffer, offset) => {
                        encoder.setBuffer_offset_atIndex(Some(buffer), *offset, index);
                    }
                    Argument::Inline(bytes) => {
                        let start = NonNull::from(&bytes[..]).cast();
                        encoder.setBytes_length_atIndex(start, bytes.len(), index);
                    }
                }
            }
            for (index, bytes) in self.threadgroup_bytes.iter().enumerate() {
                encoder.setThreadgroupMemoryLength_atIndex(*bytes, index);
            }
        }
        encoder.dispatchThreadgroups_threadsPerThreadgroup(self.grid, self.block);
    }
}
