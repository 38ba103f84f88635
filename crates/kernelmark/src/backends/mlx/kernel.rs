//! The built-in kernels: a graph as MLX's operations, compiled or not.

use std::any::Any;
use std::rc::Rc;

use kernelmark_core::device::{Binding, Device, Kernel, Launch};
use kernelmark_core::graph::{Plan, Step};
use kernelmark_core::{DType, Error, Precision, Problem, Result, Role};

use super::Mlx;
use super::compiled::Compiled;
use super::lower::Lowering;
use super::memory::{Queue, Tensor};
use super::stream::Array;
use crate::backends::support::bound_graph;

pub struct BuiltIn {
    pub fuses: bool,
    pub is_on_gpu: bool,
}

type Function = Box<dyn Fn(&[Array]) -> Result<Array>>;

impl Kernel for BuiltIn {
    fn name(&self) -> &str {
        if self.fuses { "tuned" } else { "unfused" }
    }

    /// Unless it is told not to, MLX multiplies f32 in TF32 on the GPUs that can.
    fn precision_on(&self, problem: &Problem) -> Option<Precision> {
        let graph = problem.graph().filter(|graph| graph.dtype() == DType::F32)?;
        let multiplies = |step: &Step| matches!(step, Step::MatMul { .. } | Step::Attention { .. });
        let is_allowed = std::env::var_os("MLX_ENABLE_TF32").is_none_or(|value| value != "0");
        (self.is_on_gpu && is_allowed && Plan::unfused(graph).steps.iter().any(multiplies))
            .then_some(Precision::Tf32)
    }

    fn prepare<'a>(
        &'a self,
        device: &'a dyn Device,
        problem: &Problem,
        copies: &[Vec<Binding>],
    ) -> Result<Box<dyn Launch + 'a>> {
        let Mlx { queue, .. } = (device as &dyn Any).downcast_ref().ok_or_else(|| {
            Error::unsupported(format!("this kernel does not run on {}", device.info().backend))
        })?;
        let (graph, api) = (bound_graph(problem, copies)?, queue.stream.api);
        let specs = graph.tensors();
        let out = specs.iter().position(|spec| spec.role.is_written());
        let out = (out.filter(|_| copies.iter().all(|copy| copy.len() == specs.len())))
            .ok_or_else(|| Error::invalid(format!("the bindings are not {}'s", problem.name())))?;
        let tensors = |copy: &Vec<Binding>| {
            let pairs = copy.iter().zip(specs);
            pairs
                .map(|(binding, spec)| Tensor::new(queue, binding, spec.dtype, spec.elements()))
                .collect()
        };
        let copies = copies.iter().map(tensors).collect::<Result<_>>()?;

        let plan = if self.fuses { Plan::fused(graph) } else { Plan::unfused(graph) };
        let (planned, own_queue) = ((graph.clone(), plan), Rc::clone(queue));
        let plain =
            move |tensors: &[Array]| Lowering::run(&own_queue.stream, &planned, tensors, out);
        let function: Function = if self.fuses {
            let compiled = Compiled::new(api, plain)?;
            Box::new(move |tensors| compiled.apply(tensors))
        } else {
            Box::new(plain)
        };
        let detail =
            format!("MLX {}{}", api.version()?, if self.fuses { ", compiled" } else { "" });
        let is_in_place = specs[out].role == Role::InOut;
        Ok(Box::new(PreparedFunction { queue, function, copies, out, is_in_place, detail }))
    }
}

struct PreparedFunction<'a> {
    queue: &'a Queue,
    function: Function,
    copies: Vec<Vec<Tensor>>,
    out: usize,
    is_in_place: bool,
    detail: String,
}

impl Launch for PreparedFunction<'_> {
    fn launch(&mut self, copy: usize) -> Result<()> {
        let tensors = &self.copies[copy];
        // The last result is an input only in place. Otherwise it would be kept alive for nothing.
        let value =
            |tensor: &Tensor| if self.is_in_place { tensor.value() } else { tensor.stored() };
        let result = (self.function)(&tensors.iter().map(value).collect::<Result<Vec<_>>>()?)?;
        tensors[self.out].set(&result)?;
        self.queue.push(result)
    }

    fn detail(&self) -> Option<String> {
        Some(self.detail.clone())
    }
}

#[cfg(test)]
mod tests {
    use kernelmark_core::{Case, ToProblem};

    use super::*;

    #[test]
    fn only_products_of_f32_on_a_gpu_may_be_in_tf32() {
        let precision = |case: &str, is_on_gpu| {
            let problem = case.parse::<Case>().unwrap().to_problem().unwrap();
            BuiltIn { fuses: true, is_on_gpu }.precision_on(&problem)
        };
        assert_eq!(precision("matmul:size=2", true), Some(Precision::Tf32));
        for (case, is_on_gpu) in
            [("matmul:size=2", false), ("matmul:size=2,dtype=f16", true), ("gelu:n=2", true)]
        {
            assert_eq!(precision(case, is_on_gpu), None, "{case}");
        }
    }
}
