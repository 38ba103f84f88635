//! From a tree to its value. Nothing wraps, and nothing is infinite.

use kernelmark_core::suggest::unknown;
use kernelmark_core::{Error, Result};

use super::{Node, Scope, Value};

/// With `divides_exactly`, the quotient of two whole numbers is a real.
pub(super) fn evaluate(node: &Node, scope: &Scope, divides_exactly: bool) -> Result<Value> {
    let of = |node| evaluate(node, scope, divides_exactly);
    match node {
        Node::Literal(value) => Ok(value.clone()),
        Node::Name(name) => {
            scope.get(name).cloned().ok_or_else(|| unknown("name", name, scope.keys()))
        }
        // The second operand may divide by what the first tests.
        Node::Apply(operator @ ("&&" | "||"), operands) => {
            let is_true = |node| Ok::<_, Error>(real(&of(node)?)? != 0.0);
            let first = is_true(&operands[0])?;
            Ok(truth(if first == (*operator == "||") { first } else { is_true(&operands[1])? }))
        }
        Node::Apply("sqrt", operands) => finite(real(&of(&operands[0])?)?.sqrt()),
        Node::Apply(operator, operands) => {
            operands[1..].iter().try_fold(of(&operands[0])?, |left, right| {
                match (left, of(right)?) {
                    (Value::Word(left), Value::Word(right)) if ["==", "!="].contains(operator) => {
                        Ok(truth((left == right) == (*operator == "==")))
                    }
                    (Value::Whole(left), Value::Whole(right))
                        if !(divides_exactly && *operator == "/") =>
                    {
                        on_wholes(operator, left, right)
                    }
                    (left, right) => on_reals(operator, real(&left)?, real(&right)?),
                }
            })
        }
    }
}

pub(super) fn real(value: &Value) -> Result<f64> {
    match value {
        Value::Whole(whole) => Ok(*whole as f64),
        Value::Real(real) => Ok(*real),
        Value::Word(word) => Err(Error::invalid(format!("`{word}` is not a number"))
            .with_help("a word can only be compared with another, as in dtype == 'f16'")),
    }
}

fn truth(is_true: bool) -> Value {
    Value::Whole(is_true.into())
}

fn compare<T: PartialOrd>(operator: &str, left: T, right: T) -> Option<Value> {
    Some(truth(match operator {
        "==" => left == right,
        "!=" => left != right,
        "<" => left < right,
        "<=" => left <= right,
        ">" => left > right,
        ">=" => left >= right,
        _ => return None,
    }))
}

fn by_zero() -> Error {
    Error::invalid("division by zero").with_help("rule such values out with `require`")
}

fn on_wholes(operator: &str, left: i64, right: i64) -> Result<Value> {
    let power = || 2i64.checked_pow(right.try_into().ok()?);
    let result = match operator {
        "/" | "%" | "ceil_div" if right == 0 => return Err(by_zero()),
        "+" => left.checked_add(right),
        "-" => left.checked_sub(right),
        "*" => left.checked_mul(right),
        "/" => left.checked_div(right),
        "%" => left.checked_rem(right),
        "<<" => power().and_then(|power| left.checked_mul(power)),
        ">>" => power().map(|power| left.div_euclid(power)),
        "ceil_div" => left
            .checked_div(right)
            .map(|quotient| quotient + i64::from(left % right != 0 && (left < 0) == (right < 0))),
        "min" => Some(left.min(right)),
        "max" => Some(left.max(right)),
        _ => return compare(operator, left, right).ok_or_else(|| not_on_reals(operator)),
    };
    result.map(Value::Whole).ok_or_else(|| {
        Error::invalid(format!("`{operator}` overflows 64 bits on {left} and {right}"))
            .with_help("use smaller sizes")
    })
}

fn on_reals(operator: &str, left: f64, right: f64) -> Result<Value> {
    finite(match operator {
        "/" if right == 0.0 => return Err(by_zero()),
        "+" => left + right,
        "-" => left - right,
        "*" => left * right,
        "/" => left / right,
        "min" => left.min(right),
        "max" => left.max(right),
        _ => return compare(operator, left, right).ok_or_else(|| not_on_reals(operator)),
    })
}

fn not_on_reals(operator: &str) -> Error {
    Error::invalid(format!("`{operator}` takes whole numbers"))
        .with_help("use it on sizes and tunables")
}

fn finite(real: f64) -> Result<Value> {
    real.is_finite().then_some(Value::Real(real)).ok_or_else(|| {
        Error::invalid("the result is not a finite number")
            .with_help("look for an overflow or a negative root")
    })
}
