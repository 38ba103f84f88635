//! Operations on single elements.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_PI};

use super::erf::erf;
use super::{Estimate, TOLERANCE, U};
use crate::graph::{Activation, Arithmetic, Op};

/// Element `index` of an elementwise `op`, where `read(operand, index)` gives its operands'.
pub(super) fn apply(op: Op, index: usize, read: impl Fn(usize, usize) -> Estimate) -> Estimate {
    let x = read(0, index);
    match op {
        Op::Scale(factor) => product(x, Estimate { value: factor.into(), unit: 0.0 }),
        Op::Activation(activation) => activate(activation, x),
        Op::Arithmetic(Arithmetic::Add, broadcast) => sum(x, read(1, broadcast.source(index))),
        Op::Arithmetic(Arithmetic::Multiply, broadcast) => {
            product(x, read(1, broadcast.source(index)))
        }
        _ => unreachable!("{op:?} is not elementwise"),
    }
}

pub(super) fn sum(a: Estimate, b: Estimate) -> Estimate {
    Estimate {
        value: a.value + b.value,
        unit: a.unit + b.unit + U * (a.value.abs() + b.value.abs()),
    }
}

pub(super) fn product(a: Estimate, b: Estimate) -> Estimate {
    let value = a.value * b.value;
    Estimate { value, unit: a.unit * b.value.abs() + b.unit * a.value.abs() + U * value.abs() }
}

fn activate(activation: Activation, Estimate { value: x, unit }: Estimate) -> Estimate {
    /// No smooth activation is steeper.
    const STEEPEST: f64 = 1.13;
    /// The error that follows x stops growing here, so that a result far in the tail must be near 0.
    const TAIL: f64 = 256.0;
    /// Below this every smooth activation is less steep than `U`.
    const FLAT: f64 = -20.0;
    let highest = x + TOLERANCE * unit;
    let logistic = |t: f64| 1.0 / (1.0 + (-t).exp());
    let gate = match activation {
        Activation::Relu if highest < 0.0 => return Estimate::default(),
        Activation::Relu => return Estimate { value: if x < 0.0 { 0.0 } else { x }, unit },
        Activation::Gelu => 0.5 * (1.0 + erf(x * FRAC_1_SQRT_2)),
        Activation::GeluTanh => logistic(2.0 * FRAC_2_PI.sqrt() * (x + 0.044715 * x * x * x)),
        Activation::Silu => logistic(x),
    };
    let slope = if highest < FLAT { U } else { STEEPEST };
    // The usual formulas round 1 + erf or 1 + tanh, so their error follows x and not the result.
    Estimate {
        value: x * gate,
        unit: slope * unit + U * (0.5 * x.abs().min(TAIL) + gate * x.abs()),
    }
}
