//! The WGSL functions through which a shader reaches a tensor, whatever its type and alignment.
//!
//! For a tensor `x`, `x_load(start, col, len)` gives the four elements from `start + col` as f32,
//! with zero for any whose column is not below `len`, and `x_store` leaves those alone. A tensor
//! that is not bound as vectors also has `x_at(index)` and `x_put(index, value)`.

use kernelmark_core::DType;

/// One tensor of a shader.
#[derive(Clone, Copy)]
pub struct Access {
    pub name: &'static str,
    pub dtype: DType,
    /// Every row starts at a multiple of four elements, so one instruction moves four.
    pub as_vectors: bool,
    pub is_written: bool,
}

const SPAN: &str = "start: u32, col: u32, len: u32";

impl Access {
    pub fn declare(self, binding: usize) -> String {
        let name = self.name;
        let (element, functions) = if self.as_vectors { self.vectors() } else { self.scalars() };
        let mode = if self.is_written { "read_write" } else { "read" };
        format!(
            "@group(0) @binding({binding}) var<storage, {mode}> {name}_data: array<{element}>;\n\
             {functions}"
        )
    }

    fn vectors(self) -> (&'static str, String) {
        let (element, widen, narrow) = match self.dtype {
            DType::F16 => ("vec4<f16>", "vec4f", "vec4<f16>"),
            DType::BF16 => ("vec2u", "unpack_bf16", "pack_bf16"),
            _ => ("vec4f", "vec4f", "vec4f"),
        };
        let (name, place) = (self.name, format!("{}_data[(start + col) / 4u]", self.name));
        let mut text = format!(
            "fn {name}_load({SPAN}) -> vec4f {{
    if col < len {{ return {widen}({place}); }}
    return vec4f();
}}\n"
        );
        if self.is_written {
            text += &format!(
                "fn {name}_store({SPAN}, values: vec4f) {{
    if col < len {{ {place} = {narrow}(values); }}
}}\n"
            );
        }
        (element, text)
    }

    fn scalars(self) -> (&'static str, String) {
        let name = self.name;
        let (own, word) = (format!("{name}_data[index]"), format!("{name}_data[index / 2u]"));
        let half_of =
            |word: &str| format!("unpack_bf16(vec2u({word} >> (index % 2u * 16u), 0u)).x");
        let (element, read, write) = match self.dtype {
            DType::F16 => ("f16", format!("f32({own})"), format!("{own} = f16(value);")),
            // WGSL has no bf16, and another thread may be writing the other half of the word.
            DType::BF16 if self.is_written => (
                "atomic<u32>",
                half_of(&format!("atomicLoad(&{word})")),
                format!(
                    "let shift = index % 2u * 16u;
    let changed = ((atomicLoad(&{word}) >> shift) ^ to_bf16(value)) & 0xffffu;
    atomicXor(&{word}, changed << shift);"
                ),
            ),
            DType::BF16 => ("u32", half_of(&word), String::new()),
            _ => ("f32", own.clone(), format!("{own} = value;")),
        };
        let each_lane = |statement: &dyn Fn(usize) -> String| -> String {
            (0..4)
                .map(|lane| format!("    if col + {lane}u < len {{ {} }}\n", statement(lane)))
                .collect()
        };
        let loads =
            each_lane(&|lane| format!("values[{lane}] = {name}_at(start + col + {lane}u);"));
        let mut text = format!(
            "fn {name}_at(index: u32) -> f32 {{ return {read}; }}
fn {name}_load({SPAN}) -> vec4f {{
    var values = vec4f();
{loads}    return values;
}}\n"
        );
        if self.is_written {
            let stores =
                each_lane(&|lane| format!("{name}_put(start + col + {lane}u, values[{lane}]);"));
            text += &format!(
                "fn {name}_put(index: u32, value: f32) {{
    {write}
}}
fn {name}_store({SPAN}, values: vec4f) {{
{stores}}}\n"
            );
        }
        (element, text)
    }
}

/// For a tensor that is left out. WGSL wants a function to exist even in a branch never taken.
pub(super) fn absent(name: &str) -> String {
    format!(
        "fn {name}_load({SPAN}) -> vec4f {{ return vec4f(); }}\n\
         fn {name}_store({SPAN}, values: vec4f) {{}}\n"
    )
}
