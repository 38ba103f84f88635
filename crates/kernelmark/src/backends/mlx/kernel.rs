//! The built-in kernels: a graph as MLX's operations, compiled or not.

use std::any::Any;
use std::rc::Rc;

use kernelmark_core::device::{Binding, Device, Kernel, Launch};
use kernelmark_core::graph::Plan;
use kernelmark_core::{Error, Problem, Result, Role};

use super::Mlx;
use super::compiled::Compiled;
use super::lower::Lowering;
use super::memory::{Queue, Tensor};
use super::stream::Array;
use crate::backends::graph_of;

pub struct BuiltIn {
    pub fuses: bool,
}

type Function = Box<dyn Fn(&[Array]) -> Result<Array>>;

impl Kernel for BuiltIn {
    fn name(&self) -> &str {
        if self.fuses { "tuned" } else { "unfused" }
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
        let (graph, api) = (graph_of(problem)?, queue.stream.api);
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
        Ok(Box::new(Program { queue, function, copies, out, is_in_place, detail }))
    }
}

struct Program<'a> {
    queue: &'a Queue,
    function: Function,
    copies: Vec<Vec<Tensor>>,
    out: usize,
    is_in_place: bool,
    detail: String,
}

impl Launch for Program<'_> {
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
