//! The kernels of `overhead`. MLX has no empty one, so its least stands in: a sum of two numbers.

use std::rc::Rc;

use kernelmark_core::launcher::{Launcher, Submitter, Work};
use kernelmark_core::record::Style;
use kernelmark_core::{DType, Error, Result};

use super::Mlx;
use super::compiled::Compiled;
use super::memory::Tensor;
use super::stream::{Array, Stream};

/// From the value of `out` to its next.
type Step<'a> = Box<dyn Fn(Array) -> Result<Array> + 'a>;

impl Launcher for Mlx {
    fn submitter(&self, work: Work, style: Style) -> Result<Box<dyn Submitter + '_>> {
        if style != Style::Checked {
            return Err(Error::unsupported(format!("mlx has no {style} style")));
        }
        let (queue, stream) = (&self.queue, &self.queue.stream);
        let adding = |number| -> Result<Step> {
            let number = stream.scalar(number)?;
            Ok(Box::new(move |out| stream.add(&out, &number)))
        };
        let (out, len, step) = match work {
            Work::Empty { out } => (out, 1, adding(0.0)?),
            Work::Count { out } => (out, 1, adding(1.0)?),
            Work::Tag { .. } => {
                return Err(Error::unsupported("MLX is given no source to compile"));
            }
            Work::Saxpy { alpha, x, out } => {
                let (x, own) =
                    (Tensor::new(queue, x, DType::F32, out.bytes / 4)?, Rc::clone(queue));
                let saxpy = Compiled::new(stream.api, move |arrays| {
                    own.stream.add(&arrays[0], &own.stream.scale(&arrays[1], alpha)?)
                })?;
                (out, out.bytes / 4, Box::new(move |out| saxpy.apply(&[out, x.stored()?])) as Step)
            }
        };
        let out = Tensor::new(queue, out, DType::F32, len)?;
        Ok(Box::new(Chain { stream, out, step }))
    }

    fn graph(&self, _: Work, _: u64) -> Result<Box<dyn Submitter + '_>> {
        Err(Error::unsupported("MLX has no graphs to replay: each is evaluated once"))
    }
}

/// Each launch takes the result of the last, or MLX would leave it out.
struct Chain<'a> {
    stream: &'a Stream,
    out: Tensor,
    step: Step<'a>,
}

impl Submitter for Chain<'_> {
    fn record(&mut self, launches: u64) -> Result<()> {
        self.out.set(&(0..launches).try_fold(self.out.value()?, |out, _| (self.step)(out))?)
    }

    fn submit(&mut self) -> Result<()> {
        self.stream.start(&self.out.value()?)
    }

    fn wait(&mut self) -> Result<()> {
        self.stream.evaluate(&self.out.value()?)
    }

    fn dispatch_ahead(&mut self) -> Result<()> {
        let last = self.out.value()?;
        self.dispatch(1)?;
        self.stream.evaluate(&last)
    }
}
