//! Workloads that can do exactly 1% more work, for every harness to be tried on.

use kernelmark_kernels::{Engine, GemmOptions, MatMut, MatRef};

/// The work of the baseline, in hundredths.
pub const BASE: usize = 100;
/// The work of the changed arm.
pub const MORE: usize = 101;

/// Floats of SAXPY for each hundredth: 3.3 MB in all, which only the last cache holds.
const STREAMED: usize = 4096;

/// The names that [`Workload::new`] takes.
pub const WORKLOADS: [&str; 5] = ["compute", "memory", "200ns", "5ms", "two-threads"];

pub struct Workload {
    run: fn(&mut Self, usize),
    engine: Engine,
    x: Vec<f32>,
    y: Vec<f32>,
    chain: u64,
}

impl Workload {
    pub fn new(name: &str) -> Self {
        let run: fn(&mut Self, usize) = match name {
            "compute" => Self::products,
            "memory" => Self::stream,
            "200ns" => Self::chain,
            "5ms" => |workload, amount| workload.products(64 * amount),
            "two-threads" => |workload, amount| _ = workload.engine.burn_fma(300 * amount as u64),
            _ => panic!("no workload is called {name}; there are {WORKLOADS:?}"),
        };
        let engine = Engine::new(if name == "two-threads" { 2 } else { 1 }).unwrap();
        Self {
            run,
            engine,
            x: vec![1e-3; STREAMED * MORE],
            y: vec![1.0; STREAMED * MORE],
            chain: 1,
        }
    }

    /// Both arms come through here, so they run the very same instructions.
    #[inline(never)]
    pub fn run(&mut self, amount: usize) {
        (self.run)(self, std::hint::black_box(amount));
    }

    fn products(&mut self, count: usize) {
        let (a, b) = (
            MatRef::new(&self.x[..12 * 32], 12, 32).unwrap(),
            MatRef::new(&self.x[..32 * 64], 32, 64).unwrap(),
        );
        for _ in 0..count {
            let c = MatMut::new(&mut self.y[..12 * 64], 12, 64).unwrap();
            self.engine.gemm(a, b, c, &GemmOptions::default()).unwrap();
        }
    }

    fn stream(&mut self, amount: usize) {
        let len = STREAMED * amount;
        self.engine.saxpy(0.5, &self.x[..len], &mut self.y[..len]).unwrap();
    }

    /// Each step waits for the last, across calls too, so the cost of a call is hidden.
    fn chain(&mut self, amount: usize) {
        for _ in 0..amount {
            self.chain =
                (self.chain ^ self.chain >> 7).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(9);
        }
    }
}
