//! One dispatch as WGSL text, with its sizes as constants so that the driver can unroll its loops.

use std::ops::Range;

use kernelmark_core::graph::Slot;
use kernelmark_core::units::bytes;
use kernelmark_core::{DType, Error, Result};

use super::access::{Access, absent};

/// The text of a file in `shaders/`.
macro_rules! wgsl {
    ($name:literal) => {
        include_str!(concat!(
            env!("CARGO_MANIFEST_DIR"),
            "/src/backends/wgsl/shaders/",
            $name,
            ".wgsl"
        ))
    };
}
pub(super) use wgsl;

/// A binding may start at any multiple of this many elements: 256 bytes of the narrowest type.
pub const WINDOW_STEP: usize = 128;

/// A run of one slot's elements.
#[derive(Clone, Copy)]
pub struct Place {
    pub slot: Slot,
    pub dtype: DType,
    pub start: usize,
    pub len: usize,
}

impl Place {
    /// A part of it, which must start at a multiple of [`WINDOW_STEP`].
    pub fn window(self, range: Range<usize>) -> Self {
        Self { start: self.start + range.start, len: range.len(), ..self }
    }

    pub fn bytes(self) -> usize {
        self.len * self.dtype.size()
    }
}

#[must_use]
pub struct Shader {
    pub name: &'static str,
    pub threads: usize,
    pub groups: usize,
    pub operands: Vec<(Access, Place)>,
    pub uses_subgroups: bool,
    uses_f16: bool,
    text: String,
}

impl Shader {
    /// `body` defines `run(group, thread)`, which each of `groups` × `threads` threads calls.
    pub fn new(name: &'static str, body: &str, groups: usize, threads: usize) -> Self {
        let text = [wgsl!("common"), body].join("\n");
        Self {
            name,
            threads,
            groups,
            operands: Vec::new(),
            uses_subgroups: false,
            uses_f16: false,
            text,
        }
        .sizes([("THREADS", threads)])
    }

    /// A shader with one thread for each of `items`, and some over.
    pub fn for_each(name: &'static str, body: &str, items: usize) -> Self {
        let threads = items.next_power_of_two().clamp(32, 256);
        Self::new(name, body, items.div_ceil(threads), threads)
    }

    pub fn with(mut self, text: &str) -> Self {
        self.text.extend([text, "\n"]);
        self
    }

    pub fn sizes<const N: usize>(self, sizes: [(&str, usize); N]) -> Self {
        sizes
            .iter()
            .fold(self, |shader, (name, size)| shader.with(&format!("const {name} = {size}u;")))
    }

    pub fn flag(self, name: &str, value: bool) -> Self {
        self.with(&format!("const {name} = {value};"))
    }

    pub fn number(self, name: &str, value: f32) -> Self {
        self.with(&format!("const {name} = {value:e}f;"))
    }

    pub fn using_f16(self, uses_f16: bool) -> Self {
        Self { uses_f16: self.uses_f16 || uses_f16, ..self }
    }

    /// Gives it `sum_all` and `max_all` over values of the WGSL type `reduced`.
    pub fn reducing(self, reduced: &str, uses_subgroups: bool) -> Self {
        let method = if uses_subgroups { wgsl!("reduce_subgroups") } else { wgsl!("reduce_tree") };
        Self { uses_subgroups, ..self }
            .with(&format!("alias Reduced = {reduced};"))
            .with(wgsl!("reduce"))
            .with(method)
    }

    /// Binds a tensor whose rows are `row` long. A `row` of 1 gives access to single elements.
    pub fn reads(self, name: &'static str, place: impl Into<Option<Place>>, row: usize) -> Self {
        self.bind(name, place.into(), row, false)
    }

    pub fn writes(self, name: &'static str, place: impl Into<Option<Place>>, row: usize) -> Self {
        self.bind(name, place.into(), row, true)
    }

    fn bind(
        mut self,
        name: &'static str,
        place: Option<Place>,
        row: usize,
        is_written: bool,
    ) -> Self {
        self = self.flag(&format!("HAS_{}", name.to_uppercase()), place.is_some());
        let Some(place) = place else { return self.with(&absent(name)) };
        let access =
            Access { name, dtype: place.dtype, as_vectors: row.is_multiple_of(4), is_written };
        let declaration = access.declare(self.operands.len());
        self.operands.push((access, place));
        self.with(&declaration).using_f16(place.dtype == DType::F16)
    }

    /// Skips a shader with an operand of more than `most` bytes.
    pub fn ensure_binds_within(&self, most: usize) -> Result<()> {
        let largest = self.operands.iter().map(|operand| operand.1.bytes()).max().unwrap_or(0);
        if largest <= most {
            return Ok(());
        }
        let (name, [needed, most]) = (self.name, [largest, most].map(|size| bytes(size as f64)));
        let message = format!("{name} needs a binding of {needed}, and this device allows {most}");
        Err(Error::unsupported(message).with_help("use smaller sizes"))
    }

    /// The whole module, for workgroups that are folded into lines of `width`.
    pub fn source(&self, width: u32) -> String {
        let enable = if self.uses_f16 { "enable f16;\n" } else { "" };
        let [variables, parameters, assignments] = match self.uses_subgroups {
            true => [
                "var<private> subgroup: u32;\nvar<private> subgroups: u32;\nvar<private> subgroup_lane: u32;",
                "@builtin(subgroup_id) own: u32, @builtin(num_subgroups) count: u32, @builtin(subgroup_invocation_id) lane: u32",
                "subgroup = own; subgroups = count; subgroup_lane = lane;",
            ],
            false => [""; 3],
        };
        let Self { text, groups, .. } = self;
        format!(
            "{enable}{text}{variables}
@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32, {parameters}) {{
    {assignments}
    let group = id.y * {width}u + id.x;
    if group < {groups}u {{ run(group, thread); }}
}}\n"
        )
    }
}
