//! What a kernel file says of itself.

mod item;
mod launches;
mod read;
#[cfg(test)]
mod tests;

use kernelmark_core::device::OutInit;
use kernelmark_core::record::Assumption;
use kernelmark_core::{DType, Error, Precision, Result, Role};

pub use self::read::tunable_value;
use super::Language;
use super::ScalarType;
use super::expression::{Expression, Value};

#[derive(Clone, Debug)]
pub struct Header {
    /// The file and line at which it starts.
    pub place: String,
    pub pattern: String,
    pub language: Language,
    /// In a `.toml`: the kernel's own file.
    pub source: Option<String>,
    pub launches: Vec<Launch>,
    /// Whether an entry is a host function that launches its own work on a GPU.
    pub is_host_launched: bool,
    /// The input that the kernel leaves its result in.
    pub in_place: Option<Expression>,
    /// Macros that are not tuned, in the order written.
    pub defines: Vec<(String, Value)>,
    /// Each `__constant__` array, with the tensor that fills it.
    pub constants: Vec<(String, Expression)>,
    /// In the order written. The first value of each is its default.
    pub tunables: Vec<(String, Vec<Value>)>,
    pub require: Vec<Expression>,
    pub out_init: OutInit,
    pub precision: Option<Precision>,
    pub input_limit: Option<f32>,
    pub assumes: Vec<Assumption>,
    pub flags: Vec<String>,
    pub tensors: Vec<Declaration>,
    pub reference: Option<String>,
    pub expected: Option<String>,
    pub flops: Option<Expression>,
    pub bytes: Option<Expression>,
    pub defaults: Vec<(String, Value)>,
}

#[derive(Clone, Debug)]
pub struct Launch {
    pub entry: String,
    /// The file and line of `args`.
    pub place: String,
    pub args: Vec<Parameter>,
    pub grid: Vec<Expression>,
    pub block: Vec<Expression>,
    pub cluster: Vec<Expression>,
    pub shared_bytes: Option<Expression>,
}

#[derive(Clone, Debug)]
pub enum Parameter {
    /// A tensor's name, `null`, or else a 32-bit integer.
    Plain(Expression),
    Typed(ScalarType, Expression),
    /// The fields of one structure. None of them is a group.
    Group(Vec<Parameter>),
    Stream,
}

#[derive(Clone, Debug)]
pub struct Declaration {
    pub name: String,
    pub place: String,
    pub shape: Vec<Expression>,
    /// By default the case's, or f32 for scratch.
    pub dtype: Option<DType>,
    pub role: Role,
    pub range: Option<[Expression; 2]>,
}

/// For each line, its text if it is a comment.
fn comments(source: &str, language: Language) -> Vec<Option<&str>> {
    let comment = |line| {
        Some(str::trim_start(line).strip_prefix(language.comment())?.trim_start_matches('/'))
    };
    source.lines().map(comment).collect()
}

fn is_start(comment: &str) -> bool {
    comment.split('#').next().unwrap_or_default().replace(char::is_whitespace, "") == "[kernelmark]"
}

impl Header {
    pub fn is_in(source: &str, language: Language) -> bool {
        comments(source, language).into_iter().flatten().any(is_start)
    }

    /// Reads the run of comment lines that starts at `[kernelmark]`. `file` is for messages.
    pub fn in_source(file: &str, source: &str, language: Language) -> Result<Self> {
        let lines = comments(source, language);
        let start = lines.iter().position(|line| line.is_some_and(is_start)).ok_or_else(|| {
            Error::invalid(format!("{file} has no line `{} [kernelmark]`", language.comment())).with_help(
                "add a header like the one that `kernelmark new` writes, or pass a .toml that names this file as its `source`",
            )
        })?;
        let own: Vec<&str> = lines[start..].iter().map_while(|line| *line).collect();
        read::read(file, &("\n".repeat(start) + &own.join("\n")), Some(language))
    }

    /// Reads a `.toml` that stands beside its source.
    pub fn in_toml(file: &str, text: &str) -> Result<Self> {
        read::read(file, text, None)
    }

    /// The tensors of an operation of the user's own, without the kernel's scratch.
    pub fn operands(&self) -> impl Iterator<Item = &Declaration> {
        self.tensors.iter().filter(|tensor| tensor.role != Role::Scratch)
    }

    /// Whether the operation is the file's own: it declares a result, or names a reference that does.
    pub fn has_own_operation(&self) -> bool {
        self.reference.is_some() || self.operands().any(|tensor| tensor.role.is_written())
    }

    /// Every expression, with those that define the operation first.
    pub fn expressions(&self) -> Vec<&Expression> {
        let shapes = self
            .tensors
            .iter()
            .flat_map(|tensor| tensor.shape.iter().chain(tensor.range.iter().flatten()));
        let of_launches = self.launches.iter().flat_map(|launch| {
            let sides = launch.grid.iter().chain(&launch.block).chain(&launch.cluster);
            let geometry = sides.chain(&launch.shared_bytes);
            launch.args.iter().flat_map(Parameter::expressions).chain(geometry)
        });
        shapes
            .chain(&self.flops)
            .chain(&self.bytes)
            .chain(of_launches)
            .chain(&self.require)
            .collect()
    }
}

impl Parameter {
    pub fn expressions(&self) -> Vec<&Expression> {
        match self {
            Self::Plain(expression) | Self::Typed(_, expression) => vec![expression],
            Self::Group(members) => members.iter().flat_map(Self::expressions).collect(),
            Self::Stream => Vec::new(),
        }
    }
}
