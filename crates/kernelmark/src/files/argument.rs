//! The values that a kernel is called with.

use kernelmark_core::suggest::unknown;
use kernelmark_core::{DType, Error, Result, TensorSpec};

use super::expression::{Expression, Scope};
use super::header::Parameter;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ScalarType {
    I32,
    U32,
    I64,
    U64,
    F32,
    F64,
    /// A pointer to nothing, for an optional tensor.
    Null,
}

const SCALAR_TYPES: [(&str, ScalarType); 6] = [
    ("i32", ScalarType::I32),
    ("u32", ScalarType::U32),
    ("i64", ScalarType::I64),
    ("u64", ScalarType::U64),
    ("f32", ScalarType::F32),
    ("f64", ScalarType::F64),
];

impl ScalarType {
    pub(super) fn named(name: &str) -> Result<Self> {
        let known = SCALAR_TYPES.iter().find(|known| known.0 == name);
        known
            .map(|known| known.1)
            .ok_or_else(|| unknown("type", name, SCALAR_TYPES.map(|known| known.0)))
    }

    pub fn name(self) -> &'static str {
        SCALAR_TYPES.iter().find(|known| known.1 == self).map_or("null pointer", |known| known.0)
    }

    pub fn size(self) -> usize {
        if matches!(self, Self::I32 | Self::U32 | Self::F32) { 4 } else { 8 }
    }

    pub fn is_real(self) -> bool {
        matches!(self, Self::F32 | Self::F64)
    }
}

#[derive(Clone, Debug)]
pub struct Scalar {
    pub kind: ScalarType,
    /// In the low bytes. A whole number is extended by its sign.
    pub bits: u64,
    /// As the header has it.
    pub text: String,
}

#[derive(Clone, Debug)]
pub enum Argument {
    /// An index into the recipe's tensors, and into each copy's bindings.
    Tensor(usize),
    Scalar(Scalar),
    /// The fields of one structure. None of them is a group.
    Group(Vec<Argument>),
    /// The stream that is timed.
    Stream,
}

impl Argument {
    /// A structure's fields, or else itself.
    pub fn fields(&self) -> &[Self] {
        if let Self::Group(fields) = self { fields } else { std::slice::from_ref(self) }
    }

    /// Those of its fields that are scalars.
    pub fn scalars(&self) -> Vec<&Scalar> {
        let fields = self.fields().iter();
        fields
            .filter_map(|it| if let Self::Scalar(scalar) = it { Some(scalar) } else { None })
            .collect()
    }

    /// The bytes of one that is not a structure.
    pub fn size(&self) -> usize {
        if let Self::Scalar(scalar) = self { scalar.kind.size() } else { 8 }
    }

    /// Where C puts each field, and where the last one ends.
    pub fn layout(&self) -> (Vec<usize>, usize) {
        let mut end = 0usize;
        let place = |field: &Self| {
            end = end.next_multiple_of(field.size()) + field.size();
            end - field.size()
        };
        (self.fields().iter().map(place).collect(), end)
    }

    pub(super) fn fields_mut(&mut self) -> &mut [Self] {
        if let Self::Group(fields) = self { fields } else { std::slice::from_mut(self) }
    }
}

/// The C types that a pointer to such a tensor cannot be meant to have. Vectors, bytes and packed
/// words are left out, since kernels rightly use those for anything.
pub fn unfit_element_types(dtype: DType) -> &'static [&'static str] {
    match (dtype.is_integer(), dtype.size()) {
        (false, 4) => &["double", "int", "long", "long long", "short", "unsigned short"],
        (true, 4) => &["float", "double", "long long"],
        (true, 8) => &["float", "double", "int", "unsigned int"],
        _ => &["float", "double"],
    }
}

pub(super) fn argument(
    parameter: &Parameter,
    scope: &Scope,
    tensors: &[TensorSpec],
) -> Result<Argument> {
    match parameter {
        Parameter::Typed(kind, expression) => {
            scalar(*kind, expression, scope).map(Argument::Scalar)
        }
        Parameter::Plain(expression) => {
            let (text, names) = (&expression.text, tensors.iter().map(|tensor| &tensor.name));
            if let Some(index) = names.clone().position(|name| name == text) {
                return Ok(Argument::Tensor(index));
            }
            if text == "null" {
                return Ok(Argument::Scalar(Scalar {
                    kind: ScalarType::Null,
                    bits: 0,
                    text: text.clone(),
                }));
            }
            if expression.names() == [text] && !scope.contains_key(text) {
                return Err(
                    unknown("tensor or key", text, names.chain(scope.keys())).at(&expression.place)
                );
            }
            scalar(ScalarType::I32, expression, scope).map(Argument::Scalar)
        }
        Parameter::Group(members) => {
            let fields = members.iter().map(|member| argument(member, scope, tensors));
            fields.collect::<Result<_>>().map(Argument::Group)
        }
        Parameter::Stream => Ok(Argument::Stream),
    }
}

fn scalar(kind: ScalarType, expression: &Expression, scope: &Scope) -> Result<Scalar> {
    let bits = match kind {
        ScalarType::F64 => Some(expression.real(scope)?.to_bits()),
        ScalarType::F32 => Some(expression.real(scope)? as f32)
            .filter(|real| real.is_finite())
            .map(|real| real.to_bits().into()),
        _ => {
            let fits = |whole: &i64| match kind {
                ScalarType::I32 => i32::try_from(*whole).is_ok(),
                ScalarType::U32 => u32::try_from(*whole).is_ok(),
                _ => kind == ScalarType::I64 || *whole >= 0,
            };
            Some(expression.whole(scope)?).filter(fits).map(|whole| whole as u64)
        }
    };
    let bits = bits.ok_or_else(|| {
        let wider = if kind.is_real() { "f64" } else { "i64" };
        expression.blame(
            Error::invalid(format!("its value overflows {}", kind.name()))
                .with_help(format!("pass it as \"{wider}:{}\"", expression.text)),
        )
    })?;
    Ok(Scalar { kind, bits, text: expression.text.clone() })
}
