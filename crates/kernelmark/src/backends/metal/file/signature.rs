//! An argument's position is its `[[buffer(n)]]`. Metal would run a kernel on whatever it is given,
//! so each is held to what the compiler says the kernel takes.

use kernelmark_core::{DType, Result};

use crate::backends::packing::{Field, pack};
use crate::files::{Argument, Recipe, ScalarType, Step};

/// A parameter that the kernel really uses.
pub struct Parameter {
    pub name: String,
    pub index: usize,
    pub kind: Kind,
}

pub enum Kind {
    Buffer {
        /// Those of one element. There are none if it is more than scalars and vectors.
        fields: Vec<Field>,
        size: usize,
        is_written: bool,
    },
    Threadgroup,
    /// A texture, a sampler or the like.
    Other,
}

/// What goes in one place of the table of buffers.
#[derive(Clone, Debug, PartialEq)]
pub enum Given {
    Tensor(usize),
    Bytes(Vec<u8>),
}

/// The scalars of a value at `offset`, whose type has the number `code` in `MTLDataType`.
pub fn fields_of(code: usize, name: &str, offset: usize) -> Vec<Field> {
    // Each is followed by its vectors of two, three and four.
    const SCALARS: [(usize, &str, bool, usize); 7] = [
        (3, "float", true, 4),
        (16, "half", true, 2),
        (29, "int", false, 4),
        (33, "uint", false, 4),
        (81, "long", false, 8),
        (85, "ulong", false, 8),
        (121, "bfloat", true, 2),
    ];
    let scalar = SCALARS.into_iter().find(|scalar| (scalar.0..scalar.0 + 4).contains(&code));
    let Some((first, spelling, is_real, width)) = scalar else { return Vec::new() };
    let field = |lane| Field {
        name: name.to_owned(),
        offset: offset + lane * width,
        spelling: spelling.to_owned(),
        is_real,
        width,
    };
    (0..=code - first).map(field).collect()
}

/// One for each of the step's arguments.
pub fn arguments(recipe: &Recipe, step: &Step, parameters: &[Parameter]) -> Result<Vec<Given>> {
    // Nothing reads a scalar that the kernel does not use.
    let unused = |argument: &Argument| match argument {
        Argument::Tensor(index) => Given::Tensor(*index),
        _ => Given::Bytes(vec![0; 16]),
    };
    let mut all: Vec<Given> = step.args.iter().map(unused).collect();
    for Parameter { name, index, kind } in parameters {
        let refuse = |cause: &str| Err(step.disagreement(&format!("`{name}` is {cause}")));
        match (kind, step.args.get(*index)) {
            (Kind::Threadgroup, _) if *index == 0 && step.shared_bytes > 0 => {}
            (Kind::Threadgroup, _) => {
                return refuse(&format!("[[threadgroup({index})]], which has no size")).map_err(
                    |error| {
                        error.with_help("`shared_bytes` sizes [[threadgroup(0)]], and no other")
                    },
                );
            }
            (Kind::Other, _) => return refuse("not a buffer, so nothing can be passed for it"),
            (_, None) => {
                return refuse(&format!("[[buffer({index})]], and `args` ends before that"));
            }
            (Kind::Buffer { fields, size, is_written }, Some(argument)) => {
                all[*index] =
                    give(recipe, argument, fields, *size, *is_written).map_err(|cause| {
                        recipe.mismatch(step, *index, &format!("binds it to `{name}`, {cause}"))
                    })?;
            }
        }
    }
    Ok(all)
}

/// The error goes on from the parameter's name.
fn give(
    recipe: &Recipe,
    argument: &Argument,
    fields: &[Field],
    size: usize,
    is_written: bool,
) -> Result<Given, String> {
    let scalars = match argument {
        Argument::Tensor(index) => {
            let own = match recipe.tensors[*index].dtype {
                DType::F32 => "float",
                DType::F16 => "half",
                DType::BF16 => "bfloat",
                _ => "",
            };
            // Words may hold any type, packed or as bits, and a structure any mixture.
            let unfit = fields.iter().all(|field| field.is_real && field.spelling != own);
            return match fields.first().filter(|_| unfit) {
                Some(field) => Err(format!("which holds {}", field.spelling)),
                None => Ok(Given::Tensor(*index)),
            };
        }
        Argument::Scalar(scalar) if scalar.kind == ScalarType::Null => {
            return Err("which it uses".to_owned());
        }
        _ if is_written => return Err("which it writes".to_owned()),
        _ if fields.is_empty() => {
            return Err("which holds more than numbers and vectors".to_owned());
        }
        _ => argument.scalars(),
    };
    pack(&scalars, fields, size).map(Given::Bytes)
}
