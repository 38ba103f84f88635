//! A header worked out for one case and one configuration: all that a backend needs to launch it.

use kernelmark_core::suggest::unknown;
use kernelmark_core::{DType, Error, Problem, Result, Role, TensorSpec};

use super::KernelFile;
use super::expression::{Expression, Scope, Value, is_name_part};
use super::header::{Launch, Parameter};
use super::operation::{scope_of, spec_of};

/// Names that mean something in every header, or as a kernel's setting.
pub const RESERVED: [&str; 6] = ["dtype", "threads", "null", "true", "false", "bounds_checks"];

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
    /// An index into [`Recipe::tensors`], and into each copy's bindings.
    Tensor(usize),
    Scalar(Scalar),
    Group(Vec<Scalar>),
}

/// One launch.
#[derive(Debug)]
pub struct Step {
    /// With the values of its template arguments.
    pub entry: String,
    /// The file and line of `args`.
    pub place: String,
    pub args: Vec<Argument>,
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub shared_bytes: u32,
}

pub struct Recipe<'a> {
    pub file: &'a KernelFile,
    pub tunables: &'a [(String, Value)],
    /// The problem's, and then the kernel's scratch.
    pub tensors: Vec<TensorSpec>,
    pub steps: Vec<Step>,
    pub threads: usize,
    /// For WGSL.
    pub checks_bounds: bool,
}

impl<'a> Recipe<'a> {
    /// Answers "unsupported" for another pattern, or a case that `require` rules out.
    pub(super) fn new(
        file: &'a KernelFile,
        tunables: &'a [(String, Value)],
        threads: usize,
        problem: &Problem,
    ) -> Result<Self> {
        let header = file.header();
        if header.pattern != problem.pattern() {
            return Err(Error::unsupported(format!(
                "it computes {}, not {}",
                header.pattern,
                problem.pattern()
            )));
        }
        let mut scope = scope_of(problem.params());
        scope.insert("threads".to_owned(), Value::Whole(threads as i64));
        scope.extend(tunables.iter().cloned());
        for condition in &header.require {
            if condition.whole(&scope)? == 0 {
                return Err(Error::unsupported(format!(
                    "{}: it requires {}",
                    condition.place, condition.text
                )));
            }
        }
        let mut tensors = problem.tensors().to_vec();
        for declaration in &header.tensors {
            let spec = spec_of(declaration, &scope)?;
            let known = tensors.iter().find(|known| known.name == spec.name);
            let facts = |spec: &TensorSpec| (spec.elements(), spec.dtype, spec.role);
            match known {
                None if spec.role == Role::Scratch => tensors.push(spec),
                Some(known) if facts(known) == facts(&spec) => {}
                _ => {
                    let cause = format!("`{}` is not as {} has it", spec.name, problem.name());
                    return Err(Error::invalid(cause).at(&declaration.place).with_help(
                        "files of one operation must agree on each tensor's size, type and role; scratch needs a name of its own",
                    ));
                }
            }
        }
        let steps = header
            .launches
            .iter()
            .map(|launch| step(launch, &scope, &tensors))
            .collect::<Result<_>>()?;
        Ok(Self { file, tunables, tensors, steps, threads, checks_bounds: true })
    }

    /// The error for an argument that the kernel cannot take, given what it `takes` there.
    pub fn mismatch(&self, step: &Step, position: usize, takes: &str) -> Error {
        let given = match &step.args[position] {
            Argument::Tensor(index) => {
                format!("the {} tensor `{}`", self.tensors[*index].dtype, self.tensors[*index].name)
            }
            Argument::Scalar(scalar) => format!("the {} `{}`", scalar.kind.name(), scalar.text),
            Argument::Group(scalars) => format!("a list of {}", scalars.len()),
        };
        step.disagreement(&format!(
            "argument {} is {given}, but `{}` {takes}",
            position + 1,
            step.entry
        ))
    }
}

impl Step {
    pub fn disagreement(&self, cause: &str) -> Error {
        Error::failed(format!("{}: {cause}", self.place)).with_help(
            "make `args` list the kernel's parameters in order; a scalar is a 32-bit integer unless typed, as in \"f32:eps\" or \"i64:n\"",
        )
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

fn step(launch: &Launch, scope: &Scope, tensors: &[TensorSpec]) -> Result<Step> {
    let within = |expression: &Expression, least: u32| {
        let value = expression.whole(scope)?;
        u32::try_from(value).ok().filter(|value| *value >= least).ok_or_else(|| {
            expression.blame(
                Error::invalid(format!("it is {value}, and must be from {least} to {}", u32::MAX))
                    .with_help("round up with ceil_div, or rule such values out with `require`"),
            )
        })
    };
    let sides = |expressions: &[Expression]| {
        let mut sides = [1; 3];
        for (side, expression) in sides.iter_mut().zip(expressions) {
            *side = within(expression, 1)?;
        }
        Ok::<_, Error>(sides)
    };
    Ok(Step {
        entry: instantiate(&launch.entry, scope),
        place: launch.place.clone(),
        args: launch
            .args
            .iter()
            .map(|parameter| argument(parameter, scope, tensors))
            .collect::<Result<_>>()?,
        grid: sides(&launch.grid)?,
        block: sides(&launch.block)?,
        shared_bytes: launch.shared_bytes.as_ref().map_or(Ok(0), |bytes| within(bytes, 0))?,
    })
}

/// Puts values for the names among an entry's template arguments.
fn instantiate(entry: &str, scope: &Scope) -> String {
    let (name, arguments) = entry.split_at(entry.find('<').unwrap_or(entry.len()));
    let words = arguments.split_inclusive(|c| !is_name_part(c)).map(|piece| {
        let word = piece.trim_end_matches(|c| !is_name_part(c));
        let value = scope.get(word).filter(|_| !["true", "false"].contains(&word));
        let value = value.map_or(word.to_owned(), Value::to_string);
        let value = match (word, value.as_str()) {
            ("dtype", "f32") => "float",
            ("dtype", "f16") => "half",
            ("dtype", "bf16") => "__nv_bfloat16",
            _ => &value,
        };
        format!("{value}{}", &piece[word.len()..])
    });
    words.fold(name.to_owned(), |entry, word| entry + &word)
}

fn argument(parameter: &Parameter, scope: &Scope, tensors: &[TensorSpec]) -> Result<Argument> {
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
            let member = |member: &Parameter| match argument(member, scope, tensors)? {
                Argument::Scalar(scalar) => Ok(scalar),
                _ => Err(member.expressions()[0].blame(
                    Error::invalid("a nested list holds only scalars")
                        .with_help("give the tensor a binding of its own"),
                )),
            };
            members.iter().map(member).collect::<Result<_>>().map(Argument::Group)
        }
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
