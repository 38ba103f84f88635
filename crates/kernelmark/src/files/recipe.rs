//! A header worked out for one case and one configuration: all that a backend needs to launch it.

use kernelmark_core::suggest::unknown;
use kernelmark_core::{Error, Problem, Result, Role, TensorSpec};

use super::argument::argument;
use super::expression::{Expression, Scope, Value, is_name_part};
use super::header::{Header, Launch};
use super::operation::{scope_of, spec_of};
use super::{Argument, KernelFile, Language};

/// Names that mean something in every header, or as a kernel's setting.
pub const RESERVED: [&str; 6] = ["dtype", "threads", "null", "true", "false", "bounds_checks"];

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
    /// The blocks in a cluster, if it is launched with any.
    pub cluster: Option<[u32; 3]>,
}

pub struct Recipe<'a> {
    pub file: &'a KernelFile,
    /// The tunables, and then the defines.
    pub macros: Vec<(String, Value)>,
    /// The keys of the case, and the macros.
    pub(super) scope: Scope,
    /// The problem's, and then the kernel's scratch.
    pub tensors: Vec<TensorSpec>,
    pub steps: Vec<Step>,
    /// The input that the kernel overwrites, and the output that the steps are given in its stead.
    pub in_place: Option<[usize; 2]>,
    /// Each `__constant__` array, with the tensor that fills it.
    pub constants: Vec<(&'a str, usize)>,
    pub threads: usize,
    /// For WGSL.
    pub checks_bounds: bool,
}

impl<'a> Recipe<'a> {
    /// Answers "unsupported" for another pattern, or a case that `require` rules out.
    pub(super) fn new(
        file: &'a KernelFile,
        tunables: &[(String, Value)],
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
        if header.has_own_operation() && problem.graph().is_some() {
            return Err(Error::unsupported(format!(
                "it declares its own {}, which is not the built-in pattern of that name",
                header.pattern
            )));
        }
        let mut scope = scope_of(problem.params());
        scope.insert("threads".to_owned(), Value::Whole(threads as i64));
        scope.extend(tunables.iter().cloned());
        let mut macros = tunables.to_vec();
        for (name, written) in &header.defines {
            let value = defined(written, &scope, header.language);
            scope.entry(name.clone()).or_insert_with(|| value.clone());
            macros.push((name.clone(), value));
        }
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
        let steps = header.launches.iter().map(|launch| step(launch, header, &scope, &tensors));
        let mut steps: Vec<Step> = steps.collect::<Result<_>>()?;
        let in_place =
            header.in_place.as_ref().map(|input| in_place(input, &tensors)).transpose()?;
        let arguments = steps.iter_mut().flat_map(|step| &mut step.args);
        for field in arguments.flat_map(Argument::fields_mut) {
            if let (Argument::Tensor(index), Some([input, output])) = (field, in_place) {
                *index = if *index == input { output } else { *index };
            }
        }
        let constants =
            header.constants.iter().map(|(array, tensor)| Ok((&**array, input(tensor, &tensors)?)));
        let constants = constants.collect::<Result<_>>()?;
        Ok(Self {
            file,
            macros,
            scope,
            tensors,
            steps,
            in_place,
            constants,
            threads,
            checks_bounds: true,
        })
    }

    /// Whether its entries are host functions that launch their own work on a GPU.
    pub fn is_host_launched(&self) -> bool {
        self.file.header().is_host_launched
    }

    /// The arguments of every step, with each structure's fields in its place.
    pub fn fields(&self) -> impl Iterator<Item = &Argument> {
        self.steps.iter().flat_map(|step| &step.args).flat_map(Argument::fields)
    }

    /// The error for an argument that the kernel cannot take, given what it `takes` there.
    pub fn mismatch(&self, step: &Step, position: usize, takes: &str) -> Error {
        let given = match &step.args[position] {
            Argument::Tensor(index) => {
                format!("the {} tensor `{}`", self.tensors[*index].dtype, self.tensors[*index].name)
            }
            Argument::Scalar(scalar) => format!("the {} `{}`", scalar.kind.name(), scalar.text),
            Argument::Group(fields) => format!("a list of {}", fields.len()),
            Argument::Stream => "the stream".to_owned(),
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

/// A define is worked out if it is an expression in known names, and is otherwise taken as written.
fn defined(written: &Value, scope: &Scope, language: Language) -> Value {
    let Value::Word(text) = written else { return written.clone() };
    let expression = Expression::parse(text, "").ok().filter(|expression| {
        let names = expression.names();
        !names.is_empty() && !names.iter().any(|name| ["true", "false"].contains(name))
    });
    match expression.and_then(|expression| expression.value(scope).ok()) {
        Some(Value::Word(dtype)) if text == "dtype" => {
            Value::Word(language.type_name(&dtype).into())
        }
        Some(value) => value,
        None => text.parse().map_or_else(|_| written.clone(), Value::Whole),
    }
}

/// The index of the tensor that `name` names, which the kernel must only read.
fn input(name: &Expression, tensors: &[TensorSpec]) -> Result<usize> {
    let is_input = |spec: &&TensorSpec| matches!(spec.role, Role::Input | Role::Parameter);
    let index = tensors.iter().position(|spec| spec.name == name.text && is_input(&spec));
    let inputs = tensors.iter().filter(is_input).map(|spec| &spec.name);
    index.ok_or_else(|| unknown("input", &name.text, inputs).at(&name.place))
}

fn in_place(name: &Expression, tensors: &[TensorSpec]) -> Result<[usize; 2]> {
    let index = input(name, tensors)?;
    let from = &tensors[index];
    let fits = |to: &TensorSpec| {
        (from.role, to.role) == (Role::Input, Role::Output)
            && (from.elements(), from.dtype) == (to.elements(), to.dtype)
    };
    let output = tensors.iter().position(fits).ok_or_else(|| {
        Error::invalid(format!("the result cannot take the place of `{}`", from.name))
            .at(&name.place)
            .with_help("name an input of the result's size and type that is not a weight; an `out` that is read first, as saxpy's is, needs no `in_place`")
    })?;
    Ok([index, output])
}

fn step(launch: &Launch, header: &Header, scope: &Scope, tensors: &[TensorSpec]) -> Result<Step> {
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
    let args = launch.args.iter().map(|parameter| argument(parameter, scope, tensors));
    let args: Vec<Argument> = args.collect::<Result<_>>()?;
    let holds_tensor = |argument: &Argument| matches!(argument, Argument::Group(fields) if fields.len() > argument.scalars().len());
    if matches!(header.language, Language::Wgsl | Language::Metal) && args.iter().any(holds_tensor)
    {
        return Err(Error::invalid("a shader's structure holds only scalars")
            .at(&launch.place)
            .with_help("give the tensor a binding of its own"));
    }
    Ok(Step {
        entry: instantiate(&launch.entry, scope, header.language),
        place: launch.place.clone(),
        args,
        grid: sides(&launch.grid)?,
        block: sides(&launch.block)?,
        cluster: (!launch.cluster.is_empty()).then(|| sides(&launch.cluster)).transpose()?,
        shared_bytes: launch.shared_bytes.as_ref().map_or(Ok(0), |bytes| within(bytes, 0))?,
    })
}

/// Puts values for the names among an entry's template arguments.
fn instantiate(entry: &str, scope: &Scope, language: Language) -> String {
    let (name, arguments) = entry.split_at(entry.find('<').unwrap_or(entry.len()));
    let words = arguments.split_inclusive(|c| !is_name_part(c)).map(|piece| {
        let word = piece.trim_end_matches(|c| !is_name_part(c));
        let value = scope.get(word).filter(|_| !["true", "false"].contains(&word));
        let value = value.map_or(word.to_owned(), Value::to_string);
        let value = if word == "dtype" { language.type_name(&value) } else { &value };
        format!("{value}{}", &piece[word.len()..])
    });
    words.fold(name.to_owned(), |entry, word| entry + &word)
}
