//! A built-in shader as Metal's shading language, by way of naga.

use kernelmark_core::{Error, Result};
use naga::back::msl;
use naga::proc::{BoundsCheckPolicies, BoundsCheckPolicy};
use naga::valid::{ValidationFlags, Validator};
use naga::{AddressSpace, ResourceBinding, ShaderStage};

use crate::backends::wgsl::shader::Shader;

/// That of macOS 11, the first for Apple's own chips.
pub const LANGUAGE: (u8, u8) = (2, 3);

/// Its operands are buffers 0, 1, 2 and so on, and `sizes` is the next.
pub struct Translation {
    pub source: String,
    pub entry: String,
    /// The length of each operand, in the order that naga's code declares them.
    pub sizes: Vec<u8>,
    /// The bytes of each `threadgroup` argument, which the launch has to provide.
    pub threadgroup_bytes: Vec<usize>,
}

pub fn translate(shader: &Shader) -> Result<Translation> {
    let failure = |cause: String| {
        Error::failed(format!("naga cannot translate {} to Metal: {cause}", shader.name))
    };
    let width = u32::try_from(shader.groups).map_err(|_| {
        Error::unsupported(format!("{} needs {} threadgroups", shader.name, shader.groups))
            .with_help("use smaller sizes")
    })?;
    let wgsl = shader.source(width);
    let module = naga::front::wgsl::parse_str(&wgsl)
        .map_err(|error| failure(error.emit_to_string(&wgsl)))?;
    let info = Validator::new(ValidationFlags::all(), msl::supported_capabilities())
        .validate(&module)
        .map_err(|error| failure(error.emit_to_string(&wgsl)))?;
    let pipeline = msl::PipelineOptions {
        entry_point: Some((ShaderStage::Compute, "main".to_owned())),
        ..Default::default()
    };
    let (source, mut names) = msl::write_string(&module, &info, &options(shader), &pipeline)
        .map_err(|error| failure(error.to_string()))?;
    let entry = names.entry_point_names.remove(0).map_err(|error| failure(error.to_string()))?;

    let (globals, uses) = (&module.global_variables, info.get_entry_point(0));
    let operands = globals.iter().filter_map(|(_, global)| global.binding);
    let sizes = operands.flat_map(|operand| {
        (shader.operands[operand.binding as usize].1.bytes().next_multiple_of(4) as u32)
            .to_le_bytes()
    });
    let shared = globals.iter().filter(|(handle, global)| {
        global.space == AddressSpace::WorkGroup && !uses[*handle].is_empty()
    });
    // Metal takes only multiples of 16.
    let threadgroup_bytes = shared.map(|(_, global)| {
        (module.types[global.ty].inner.size(module.to_ctx()) as usize).next_multiple_of(16)
    });
    Ok(Translation {
        source,
        entry,
        sizes: sizes.collect(),
        threadgroup_bytes: threadgroup_bytes.collect(),
    })
}

/// No checks are added, as on wgpu by default: they cost time, and hide overruns from the guards.
fn options(shader: &Shader) -> msl::Options {
    let targets = (0u8..).zip(&shader.operands).map(|(slot, (access, _))| {
        let target = msl::BindTarget {
            buffer: Some(slot),
            mutable: access.is_written,
            ..Default::default()
        };
        (ResourceBinding { group: 0, binding: slot.into() }, target)
    });
    let resources = msl::EntryPointResources {
        resources: targets.collect(),
        immediates_buffer: None,
        sizes_buffer: Some(shader.operands.len() as u8),
    };
    let unchecked = BoundsCheckPolicy::Unchecked;
    msl::Options {
        lang_version: LANGUAGE,
        per_entry_point_map: [("main".to_owned(), resources)].into(),
        fake_missing_bindings: false,
        bounds_check_policies: BoundsCheckPolicies {
            index: unchecked,
            buffer: unchecked,
            image_load: unchecked,
            binding_array: unchecked,
        },
        // Every shader writes its workgroup memory before reading it.
        zero_initialize_workgroup_memory: false,
        force_loop_bounding: false,
        emit_int_div_checks: false,
        ..Default::default()
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use kernelmark_core::graph::Graph;
    use kernelmark_core::patterns::{PATTERNS, parse_cases};
    use kernelmark_core::{DType, ToProblem};

    use super::{Shader, translate};
    use crate::backends::wgsl::lower::{Lowering, Style, Target};
    use crate::backends::wgsl::probes;

    /// What every Apple GPU has.
    const THREADGROUP_BYTES: usize = 32 << 10;
    /// Shapes on both sides of each threshold, and as vectors and as single elements.
    const CASES: [&str; 15] = [
        "saxpy:n={8,9}",
        "matmul:m=9,n=8,k={8,1031},ta={0,1}",
        "matmul:m={3,1100},n=1029,k=8,tb=1",
        "gemv:k=777,n={8,9}",
        "softmax:rows=3,cols={9,40000}",
        "layer_norm:rows=3,cols={8,9}",
        "rms_norm:rows=3,cols=8",
        "gelu:n=8,tanh={0,1}",
        "glu:n=9",
        "matmul_bias_relu:m=9,n=9,k=9",
        "ffn:tokens=5,hidden=8,inner=8,gated=1",
        "attention:q_len={1,70},kv_len=1000,dim=8,causal=1",
        "attention:q_len={1,70},kv_len=99,dim=9",
        "attention_block:tokens=18,hidden=16,heads=2",
        "linear:m=3,n=9,k=8",
    ];

    fn graphs(dtype: DType) -> Vec<Graph> {
        let cases = parse_cases(&CASES.map(|case| format!("{case},dtype={dtype}"))).unwrap();
        // No pattern transposes its last axis.
        let mut transposing = Graph::builder(dtype);
        let x = transposing.input("x", [5, 9]);
        let x = transposing.transpose(x, 0, 1);
        let graphs = cases.iter().map(|case| case.to_problem().unwrap().graph().unwrap().clone());
        graphs.chain([transposing.finish(x).unwrap()]).collect()
    }

    fn every_shader() -> Vec<Shader> {
        let mut shaders = vec![
            probes::arithmetic(DType::F32, 1).0,
            probes::arithmetic(DType::F16, 1).0,
            probes::stream(1 << 20, true, false),
            probes::stream(1 << 20, false, true),
            probes::stream(1 << 20, true, true),
        ];
        for (dtype, style, uses_subgroups) in [
            (DType::F32, Style::Tuned, true),
            (DType::F16, Style::Tuned, true),
            (DType::BF16, Style::Tuned, false),
            (DType::F32, Style::Unfused, false),
            (DType::F32, Style::Naive, true),
        ] {
            let target = Target {
                style,
                uses_subgroups,
                binding_bytes: 1 << 31,
                workgroup_bytes: THREADGROUP_BYTES,
            };
            for graph in graphs(dtype) {
                shaders.extend(Lowering::new(&graph, target).unwrap().shaders);
            }
        }
        shaders
    }

    #[test]
    fn the_shapes_reach_every_pattern_and_every_file_of_wgsl() {
        let patterns: BTreeSet<_> =
            CASES.iter().filter_map(|case| case.split(':').next()).collect();
        assert_eq!(patterns, PATTERNS.iter().map(|pattern| pattern.name).collect());
        let sources: Vec<String> = every_shader().iter().map(|shader| shader.source(1)).collect();
        let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/src/backends/wgsl/shaders");
        let files = std::fs::read_dir(folder).unwrap().map(|file| file.unwrap().path());
        let unreached: Vec<_> = files
            .filter(|file| {
                let text = std::fs::read_to_string(file).unwrap();
                sources.iter().all(|source| !source.contains(&text))
            })
            .collect();
        assert!(unreached.is_empty(), "{unreached:?}");
    }

    #[test]
    fn every_built_in_shader_translates_and_takes_what_a_launch_gives_it() {
        for shader in every_shader() {
            let made = translate(&shader).unwrap();
            let signature = made.source.split(&format!("kernel void {}(", made.entry)).nth(1);
            let signature = signature.and_then(|rest| rest.split("\n) {").next()).unwrap();
            let count = |text: &str| signature.matches(text).count();
            let operands = shader.operands.len();
            let bound: usize =
                (0..=operands).map(|slot| count(&format!("[[buffer({slot})]]"))).sum();
            assert_eq!(bound, count("[[buffer("), "{signature}");
            assert_eq!(count(&format!("_buffer_sizes [[buffer({operands})]]")), 1, "{signature}");
            assert_eq!(made.sizes.len(), 4 * made.source.matches("    uint size").count());
            assert_eq!(made.threadgroup_bytes.len(), count(" threadgroup "), "{signature}");
            assert!(made.threadgroup_bytes.iter().sum::<usize>() <= THREADGROUP_BYTES);
        }
    }
}
