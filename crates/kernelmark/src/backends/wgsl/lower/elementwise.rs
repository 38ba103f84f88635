//! Steps that read and write each element once.

use kernelmark_core::Result;
use kernelmark_core::graph::{Arithmetic, Broadcast, TransposeDims};

use super::{ACTIVATIONS, Lowering, no_shader};
use crate::backends::wgsl::shader::{Place, Shader, wgsl};

impl Lowering<'_> {
    /// `out = formula`, in which each input's name stands for four of its elements.
    pub(super) fn map(&mut self, formula: &str, inputs: &[(&'static str, Place)], out: Place) {
        let loads: String = inputs
            .iter()
            .map(|(name, _)| format!("let {name} = {name}_load(0u, index, LEN); "))
            .collect();
        for window in self.windows(out, 1) {
            let shader =
                elementwise(&format!("{loads}return {formula};"), out.window(window.clone()));
            self.shaders.push(inputs.iter().fold(shader, |shader, (name, input)| {
                shader.reads(name, input.window(window.clone()), window.len())
            }));
        }
    }

    pub(super) fn arithmetic(
        &mut self,
        arithmetic: Arithmetic,
        Broadcast { len, repeat, .. }: Broadcast,
        a: Place,
        b: Place,
        out: Place,
    ) -> Result<()> {
        let operator = match arithmetic {
            Arithmetic::Add => '+',
            Arithmetic::Multiply => '*',
            other => return Err(no_shader(other)),
        };
        if len == out.len {
            self.map(&format!("a {operator} b"), &[("a", a), ("b", b)], out);
            return Ok(());
        }
        let (operand, row) = if repeat == 1 && len.is_multiple_of(4) {
            (format!("b_load(0u, index % {len}u, {len}u)"), len)
        } else {
            let lanes =
                [0, 1, 2, 3].map(|lane| format!("b_at((index + {lane}u) / {repeat}u % {len}u)"));
            (format!("vec4f({})", lanes.join(", ")), 1)
        };
        let body = format!("return a_load(0u, index, LEN) {operator} {operand};");
        self.shaders.push(elementwise(&body, out).reads("a", a, out.len).reads("b", b, row));
        Ok(())
    }

    pub(super) fn transpose(&mut self, dims: &TransposeDims, x: Place, out: Place) {
        let TransposeDims { first, middle, second, inner, .. } = *dims;
        let shader = if inner == 1 {
            let tiles = out.len / (first * second) * first.div_ceil(32) * second.div_ceil(32);
            Shader::new("transpose", wgsl!("transpose_tiles"), tiles, 256)
        } else {
            let lines = out.len / inner;
            Shader::for_each("transpose", wgsl!("transpose_runs"), lines * inner.div_ceil(4))
                .sizes([("INNER", inner), ("LINES", lines)])
        };
        let shader = shader.sizes([("FIRST", first), ("MIDDLE", middle), ("SECOND", second)]);
        self.shaders.push(shader.reads("x", x, inner).writes("out", out, inner));
    }
}

fn elementwise(body: &str, out: Place) -> Shader {
    Shader::for_each("elementwise", wgsl!("elementwise"), out.len.div_ceil(4))
        .with(ACTIVATIONS)
        .with(&format!("fn formula(index: u32) -> vec4f {{ {body} }}"))
        .sizes([("LEN", out.len)])
        .writes("out", out, out.len)
}
