//! Matrix products: which shader, and how to split the sum.

use kernelmark_core::graph::MatMulDims;

use super::{ACTIVATIONS, Lowering, Style};
use crate::backends::wgsl::shader::{Place, Shader, WINDOW_STEP, wgsl};

/// [`MatMulDims`], for products that are in no plan.
#[derive(Clone, Copy)]
pub(super) struct Product {
    pub batch: usize,
    pub m: usize,
    pub n: usize,
    pub k: usize,
    pub transpose_a: bool,
    pub transpose_b: bool,
}

impl From<MatMulDims> for Product {
    fn from(MatMulDims { batch, m, n, k, transpose_a, transpose_b, .. }: MatMulDims) -> Self {
        // A vector lies the same either way round, and along k suits it best.
        let (transpose_a, transpose_b) = (transpose_a && m > 1, transpose_b || n == 1);
        Self { batch, m, n, k, transpose_a, transpose_b }
    }
}

/// `activation(product + bias) + residual`.
#[derive(Clone, Copy, Default)]
pub(super) struct Epilogue {
    pub bias: Option<Place>,
    pub activation: &'static str,
    pub residual: Option<Place>,
}

impl Epilogue {
    fn attach(self, shader: Shader, product: Product, out: Place) -> Shader {
        shader
            .with(wgsl!("epilogue"))
            .with(ACTIVATIONS)
            .with(&format!("fn activate(x: vec4f) -> vec4f {{ return {}(x); }}", self.activation))
            .sizes([("ROWS", product.batch * product.m), ("N", product.n)])
            .reads("bias", self.bias, product.n)
            .reads("residual", self.residual, product.n)
            .writes("out", out, product.n)
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Method {
    /// A few rows times a matrix stored as k×n.
    Gemv,
    /// The same, stored as n×k.
    GemvTransposed,
    /// Square tiles of this side.
    Gemm(usize),
}

/// Two tiles of 16 lines of 33 vectors.
const LARGE_TILE_BYTES: usize = 2 * 16 * 33 * 16;

impl Method {
    fn choose(product: Product, workgroup_bytes: usize) -> Self {
        let Product { batch, m, n, transpose_a, transpose_b, .. } = product;
        // Large tiles halve the traffic, but there must be enough of them to occupy the device.
        let fills_device = m.min(n) > 64 && batch * Self::Gemm(128).tiles(product) >= 64;
        match (m <= 4 && !transpose_a, transpose_b) {
            (true, false) => Self::Gemv,
            (true, true) => Self::GemvTransposed,
            _ if fills_device && workgroup_bytes >= LARGE_TILE_BYTES => Self::Gemm(128),
            _ => Self::Gemm(64),
        }
    }

    /// The workgroups for one part of one product.
    fn tiles(self, Product { m, n, .. }: Product) -> usize {
        match self {
            Self::Gemv => n.div_ceil(128),
            Self::GemvTransposed => n.div_ceil(4),
            Self::Gemm(side) => m.div_ceil(side) * n.div_ceil(side),
        }
    }

    /// The terms in each part. Parts give an idle device more workgroups, for one more dispatch.
    fn depth(self, product: Product) -> usize {
        // Waiting on memory takes more workgroups to hide than arithmetic does.
        let (wanted_groups, least_depth) = match self {
            Self::Gemv => (512, 256),
            Self::GemvTransposed => (512, 4096),
            Self::Gemm(_) => (128, 256),
        };
        let parts = wanted_groups / (product.batch * self.tiles(product));
        product.k.div_ceil(parts.min(product.k / least_depth).max(1)).next_multiple_of(WINDOW_STEP)
    }
}

impl Lowering<'_> {
    pub(super) fn matmul(
        &mut self,
        product: Product,
        a: Place,
        b: Place,
        epilogue: Epilogue,
        out: Place,
    ) {
        let Product { batch, m, n, k, transpose_b, .. } = product;
        if self.target.style == Style::Naive {
            // Its plan is unfused, so there is no epilogue.
            let shader = Shader::for_each("matmul", wgsl!("matmul_naive"), out.len);
            let shader = with_shape(shader, product).sizes([("BATCH", batch), ("N", n)]);
            self.shaders.push(shader.reads("a", a, 1).reads("b", b, 1).writes("out", out, 1));
            return;
        }
        let method = Method::choose(product, self.target.workgroup_bytes);
        // Weights too large for one binding are bound a few parts at a time.
        let is_windowed = b.bytes() > self.target.binding_bytes && batch == 1 && !transpose_b;
        let window = Some(self.rows_per_binding(b, n)).filter(|rows| is_windowed && *rows > 0);
        let depth = method.depth(product).min(window.unwrap_or(usize::MAX));
        let parts = k.div_ceil(depth);
        let at_once = window.map_or(parts, |rows| rows / depth);
        let partial = (parts > 1).then(|| self.scratch(parts * out.len));
        for first in (0..parts).step_by(at_once) {
            let count = at_once.min(parts - first);
            let terms = first * depth..k.min((first + count) * depth);
            let b = if window.is_some() { b.window(terms.start * n..terms.end * n) } else { b };
            let shader = self.multiply(method, product, count, a, b).sizes([
                ("DEPTH", depth),
                ("FIRST_PART", first),
                ("PARTS", count),
            ]);
            self.shaders.push(match partial {
                Some(partial) => Epilogue::default().attach(shader, product, partial),
                None => epilogue.attach(shader, product, out),
            });
        }
        if let Some(partial) = partial {
            let merge = Shader::for_each("merge", wgsl!("matmul_merge"), batch * m * n.div_ceil(4))
                .sizes([("PARTS", parts)])
                .reads("parts", partial, n);
            self.shaders.push(epilogue.attach(merge, product, out));
        }
    }

    fn multiply(
        &self,
        method: Method,
        product: Product,
        parts: usize,
        a: Place,
        b: Place,
    ) -> Shader {
        let Product { batch, m, n, k, transpose_a, transpose_b } = product;
        let groups = batch * parts * method.tiles(product);
        let shader = match method {
            Method::Gemv => Shader::new("gemv", wgsl!("gemv"), groups, 256).reads("a", a, 1),
            Method::GemvTransposed => {
                let threads = k.div_ceil(16).next_power_of_two().clamp(32, 256);
                Shader::new("gemv", wgsl!("gemv_transposed"), groups, threads)
                    .reducing("vec4f", self.target.uses_subgroups)
                    .reads("a", a, k)
            }
            Method::Gemm(side) => {
                let name = if side == 128 { "gemm 128×128" } else { "gemm 64×64" };
                Shader::new(name, wgsl!("gemm"), groups, 256)
                    .with(wgsl!("tile"))
                    .sizes([("BLOCKS", side / 4)])
                    .flag("IS_LARGE", side == 128)
                    .reads("a", a, if transpose_a { m } else { k })
            }
        };
        with_shape(shader, product).reads("b", b, if transpose_b { k } else { n })
    }
}

fn with_shape(shader: Shader, product: Product) -> Shader {
    shader
        .sizes([("M", product.m), ("K", product.k)])
        .flag("TRANSPOSE_A", product.transpose_a)
        .flag("TRANSPOSE_B", product.transpose_b)
}
