//! The two probes that compute, and so go through the ordinary check.

use kernelmark_core::device::{Binding, Device, Kernel, Launch};
use kernelmark_core::graph::Graph;
use kernelmark_core::launcher::{Submitter, Work};
use kernelmark_core::record::Style;
use kernelmark_core::{BenchmarkPattern, DType, Error, Problem, Result, Tier};

use super::launches::launcher_of;

/// The launcher's SAXPY, in one style.
pub(super) struct Saxpy(pub Style);

impl Kernel for Saxpy {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn prepare<'a>(
        &'a self,
        device: &'a dyn Device,
        problem: &Problem,
        copies: &[Vec<Binding>],
    ) -> Result<Box<dyn Launch + 'a>> {
        let bind = |copy: &Vec<Binding>| match (problem.number("alpha"), &copy[..]) {
            (Some(alpha), [x, out]) => {
                launcher_of(device)?.submitter(Work::Saxpy { alpha: alpha as f32, x, out }, self.0)
            }
            _ => Err(Error::invalid(format!("{} is no saxpy", problem.name()))),
        };
        Ok(Box::new(Submitters(copies.iter().map(bind).collect::<Result<_>>()?)))
    }
}

/// By copy.
struct Submitters<'a>(Vec<Box<dyn Submitter + 'a>>);

impl Launch for Submitters<'_> {
    fn launch(&mut self, copy: usize) -> Result<()> {
        self.0[copy].dispatch(1)?;
        self.0[copy].wait()
    }
}

/// Layers of `x + relu(x ⊙ w)`. Each adds to its input, so one that did not run shows in the result.
pub(super) struct Inference {
    pub layers: usize,
}

impl Inference {
    const WIDTH: usize = 4096;

    pub fn launches(&self) -> u64 {
        3 * self.layers as u64
    }
}

impl BenchmarkPattern for Inference {
    fn name(&self) -> &str {
        "inference_sim"
    }

    fn tier(&self) -> Tier {
        Tier::L2
    }

    fn sizes(&self) -> Vec<(&str, usize)> {
        vec![("layers", self.layers)]
    }

    fn graph(&self) -> Result<Graph> {
        let mut graph = Graph::builder(DType::F32);
        let mut x = graph.input("x", [Self::WIDTH]);
        for layer in 0..self.layers {
            let weights = graph.parameter(&format!("w{layer}"), [Self::WIDTH]);
            // Small enough that no depth on offer takes a value out of range.
            graph.range(weights, -0.125, 0.125);
            let product = graph.multiply(x, weights);
            let positive = graph.relu(product);
            x = graph.add(x, positive);
        }
        graph.finish(x)
    }
}
