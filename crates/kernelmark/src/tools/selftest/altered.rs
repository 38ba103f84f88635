//! A built-in kernel made slower by a known ratio, or made wrong in a known way.

use std::rc::Rc;

use kernelmark_core::device::{Binding, Device, Kernel, Launch};
use kernelmark_core::{DType, Problem, Result, Tensor};

#[derive(Clone, Copy, PartialEq)]
pub enum Fault {
    Zeros,
    OneNan,
    Bf16,
    DroppedTerm,
    FirstCallOnly,
    Overrun,
    ChangedInput,
}

pub const FAULTS: [(&str, Fault); 7] = [
    ("writes zeros", Fault::Zeros),
    ("leaves one NaN", Fault::OneNan),
    ("rounds to bf16", Fault::Bf16),
    ("drops one term of 4,096", Fault::DroppedTerm),
    ("works on the first call only", Fault::FirstCallOnly),
    ("writes past the end", Fault::Overrun),
    ("changes its input", Fault::ChangedInput),
];

/// A kernel launched several times over, or made wrong from the host.
pub struct Altered<'k> {
    pub kernel: &'k dyn Kernel,
    /// For each call, in hundredths. A batch of calls makes the nearest whole number.
    pub centi_launches: u64,
    pub fault: Option<Fault>,
}

impl Kernel for Altered<'_> {
    fn name(&self) -> &str {
        self.kernel.name()
    }

    fn prepare<'a>(
        &'a self,
        device: &'a dyn Device,
        problem: &Problem,
        copies: &[Vec<Binding>],
    ) -> Result<Box<dyn Launch + 'a>> {
        let (centi_launches, inner) =
            (self.centi_launches, self.kernel.prepare(device, problem, copies)?);
        Ok(match self.fault {
            None => Box::new(Repeated { inner, centi_launches }),
            Some(fault) => Box::new(Faulty { inner, fault, copies: copies.into(), has_run: false }),
        })
    }
}

struct Repeated<'a> {
    inner: Box<dyn Launch + 'a>,
    centi_launches: u64,
}

impl Launch for Repeated<'_> {
    fn launch(&mut self, copy: usize) -> Result<()> {
        self.repeat(copy, 1)
    }

    fn repeat(&mut self, copy: usize, calls: u64) -> Result<()> {
        self.inner.repeat(copy, (calls * self.centi_launches + 50) / 100)
    }

    fn can_relocate(&self) -> bool {
        self.inner.can_relocate()
    }

    fn relocated<'a>(&self, moves_code: bool) -> Option<Box<dyn Launch + 'a>>
    where
        Self: 'a,
    {
        Some(Box::new(Repeated { inner: self.inner.relocated(moves_code)?, ..*self }))
    }
}

/// On a matrix product, whose tensors are `a`, `b` and `out`.
struct Faulty<'a> {
    inner: Box<dyn Launch + 'a>,
    fault: Fault,
    copies: Rc<[Vec<Binding>]>,
    has_run: bool,
}

impl Launch for Faulty<'_> {
    fn launch(&mut self, copy: usize) -> Result<()> {
        let (a, out) = (&self.copies[copy][0], &self.copies[copy][2]);
        let write = |binding: &Binding, at: usize, bytes: &[u8]| {
            binding.buffer.write(binding.offset + at, bytes)
        };
        let read = |binding: &Binding, len: usize| {
            let mut bytes = vec![0; len];
            binding.buffer.read(binding.offset, &mut bytes).map(|()| bytes)
        };
        if self.fault == Fault::FirstCallOnly && std::mem::replace(&mut self.has_run, true) {
            return Ok(());
        }
        let first_term = read(a, 4)?;
        if self.fault == Fault::DroppedTerm {
            write(a, 0, &[0; 4])?;
        }
        self.inner.launch(copy)?;
        match self.fault {
            Fault::Zeros => write(out, 0, &vec![0; out.bytes]),
            Fault::OneNan => write(out, out.bytes - 4, &f32::NAN.to_le_bytes()),
            Fault::Bf16 => {
                let narrow =
                    Tensor::from_bytes([out.bytes / 4], DType::F32, &read(out, out.bytes)?)?
                        .into_dtype(DType::BF16);
                write(out, 0, &narrow.into_dtype(DType::F32).bytes())
            }
            Fault::DroppedTerm => write(a, 0, &first_term),
            Fault::FirstCallOnly => Ok(()),
            Fault::Overrun => write(out, out.bytes, &[0; 4]),
            Fault::ChangedInput => write(a, 0, &[0; 4]),
        }
    }
}
