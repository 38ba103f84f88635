//! Softmax and the norms.

use super::{Lowering, Style};
use crate::backends::wgsl::shader::{Place, Shader, wgsl};

/// The vectors of a row that one thread keeps: 64 registers, which leaves room for other workgroups.
const MOST_HELD: usize = 16;

impl Lowering<'_> {
    /// Each run of `causal_rows` rows is masked as the queries of one head are. 1 masks nothing.
    pub(super) fn softmax(
        &mut self,
        cols: usize,
        scale: f32,
        causal_rows: usize,
        x: Place,
        out: Place,
    ) {
        // The mask counts rows from the start of a binding, so one must not start within a head.
        for window in self.windows(out, cols * causal_rows) {
            let shader = self
                .along_rows("softmax", wgsl!("softmax"), window.len() / cols, cols)
                .number("SCALE", scale)
                .sizes([("CAUSAL_ROWS", causal_rows)])
                .reads("x", x.window(window.clone()), cols)
                .writes("out", out.window(window), cols);
            self.shaders.push(shader);
        }
    }

    pub(super) fn norm(
        &mut self,
        cols: usize,
        eps: f32,
        x: Place,
        (gamma, beta): (Place, Option<Place>),
        residual: Option<(Place, Place)>,
        out: Place,
    ) {
        let (addend, sum) = residual.unzip();
        for window in self.windows(out, cols) {
            let part = |place: Place| place.window(window.clone());
            let shader = self
                .along_rows("norm", wgsl!("norm"), window.len() / cols, cols)
                .number("EPS", eps)
                .reads("x", part(x), cols)
                .reads("gamma", gamma, cols)
                .reads("beta", beta, cols)
                .reads("addend", addend.map(part), cols)
                .writes("sum", sum.map(part), cols)
                .writes("out", part(out), cols);
            self.shaders.push(shader);
        }
    }

    fn along_rows(&self, name: &'static str, body: &str, rows: usize, cols: usize) -> Shader {
        let (vectors, is_naive) = (cols.div_ceil(4), self.target.style == Style::Naive);
        let (shader, turns) = if is_naive {
            (Shader::for_each(name, body, rows).with(wgsl!("row_alone")), vectors)
        } else {
            // With rows enough to fill the device, more loads for each thread beat more threads.
            let per_thread = if rows >= 256 { 4 } else { 1 };
            let threads = vectors.div_ceil(per_thread).next_power_of_two().clamp(32, 256);
            let shader = Shader::new(name, body, rows, threads).with(wgsl!("row_team"));
            (shader.reducing("f32", self.target.uses_subgroups), vectors.div_ceil(threads))
        };
        let is_held = !is_naive && turns <= MOST_HELD;
        let held = if is_held { turns } else { 1 };
        shader
            .sizes([("ROWS", rows), ("COLS", cols), ("TURNS", turns), ("HELD", held)])
            .flag("IS_HELD", is_held)
    }
}
