//! What the compiler says a kernel takes.

#![allow(deprecated, reason = "what replaces `MTLArgument` needs macOS 13")]

use kernelmark_core::{Error, Result};
use objc2_metal::{
    MTLArgument, MTLArgumentType, MTLBindingAccess, MTLComputePipelineReflection, MTLDevice,
    MTLPipelineOption,
};

use super::dispatch::{Library, Pipeline};
use super::queue::Queue;
use crate::backends::metal::file::signature::{Kind, Parameter, fields_of};
use crate::backends::packing::Field;

/// The pipeline of the kernel called `entry`, and the parameters that it uses.
pub fn reflect(
    queue: &Queue,
    library: &Library,
    entry: &str,
) -> Result<(Pipeline, Vec<Parameter>)> {
    let (wanted, mut reflection) =
        (MTLPipelineOption::BindingInfo | MTLPipelineOption::BufferTypeInfo, None);
    // SAFETY: making a pipeline runs nothing.
    let pipeline = library.pipeline_by(entry, |function| unsafe {
        let to = Some(&mut reflection);
        queue
            .device
            .newComputePipelineStateWithFunction_options_reflection_error(function, wanted, to)
    })?;
    let silent = || Error::failed(format!("Metal does not tell the parameters of {entry}"));
    Ok((pipeline, parameters(reflection.as_deref().ok_or_else(silent)?)))
}

fn parameters(reflection: &MTLComputePipelineReflection) -> Vec<Parameter> {
    let parameter = |argument: &MTLArgument| Parameter {
        name: argument.name().to_string(),
        index: argument.index(),
        kind: match argument.r#type() {
            MTLArgumentType::Buffer => Kind::Buffer {
                fields: fields(argument),
                size: argument.bufferDataSize(),
                is_written: argument.access() != MTLBindingAccess::ReadOnly,
            },
            MTLArgumentType::ThreadgroupMemory => Kind::Threadgroup,
            _ => Kind::Other,
        },
    };
    let arguments = reflection.arguments().to_vec();
    arguments.iter().filter(|argument| argument.isActive()).map(|used| parameter(used)).collect()
}

fn fields(buffer: &MTLArgument) -> Vec<Field> {
    let Some(structure) = buffer.bufferStructType() else {
        return fields_of(buffer.bufferDataType().0, &buffer.name().to_string(), 0);
    };
    let members: Vec<Vec<Field>> = (structure.members().to_vec().iter())
        .map(|member| fields_of(member.dataType().0, &member.name().to_string(), member.offset()))
        .collect();
    if members.iter().any(Vec::is_empty) { Vec::new() } else { members.concat() }
}
