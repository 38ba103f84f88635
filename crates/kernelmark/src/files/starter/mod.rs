//! A correct kernel file to start from, for any pattern in any language.

mod blocks;
mod patterns;
mod python;

use std::path::Path;

use kernelmark_core::patterns::{Kind, Pattern, find};
use kernelmark_core::{Case, DType, Error, Result, ToProblem};

use self::patterns::{ERF, Pass, Sketch, sketch};
use super::language::CHOICES;
use super::{Language, mask, pattern};

/// The text for the file at `path`. `variant` is a pattern's name, or one whose tensors differ:
/// `ffn:gated=1`, or `linear` with its `weights`.
pub fn starter(variant: &str, path: &Path) -> Result<String> {
    let (name, settings) = variant.split_once(':').unwrap_or((variant, ""));
    let built_in = find(name).map_err(|error| {
        let help = format!(
            "{}. For an operation of your own, start from the nearest and declare its `tensors`",
            error.help().unwrap_or_default()
        );
        error.with_help(help)
    })?;
    let language = Language::of(path).filter(|language| !language.is_built()).ok_or_else(|| {
        Error::invalid(format!("{} does not say which language it is in", path.display()))
            .with_help(format!("end its name with {CHOICES}"))
    })?;
    // The C is written to be C++ too.
    let language = if language == Language::Cpp { Language::C } else { language };
    let is_gated =
        settings.split(',').any(|setting| ["gated=1", "gated=true"].contains(&setting.trim()));
    let weights = weights_of(name, settings)?;
    let reader = weights.and_then(blocks::reader);
    if let Some(format) = weights.filter(|_| reader.is_some() && language != Language::C) {
        return Err(Error::invalid(format!("the kernel that reads {format} is only written in C"))
            .with_help("start from a .c file, and take its function `weight` to your language"));
    }
    let sketch = sketch(name, is_gated, reader.is_some());
    let writer = Writer { pattern: built_in, sketch, language, weights, reader };
    let file =
        path.file_name().unwrap_or_default().to_string_lossy().replace(char::is_control, "_");
    if language == Language::Python {
        return writer.python(&file);
    }
    Ok([writer.introduction(&file), writer.header(), writer.preamble(), writer.kernels()].concat())
}

/// The format of the weights, if the pattern has a choice of it.
fn weights_of(name: &str, settings: &str) -> Result<Option<DType>> {
    if name != "linear" {
        return Ok(None);
    }
    let given = settings.split(',').find(|setting| setting.trim().starts_with("weights"));
    let case: Case = format!("linear:size=256,{}", given.unwrap_or_default()).parse()?;
    Ok(case.to_problem()?.tensors().iter().find(|spec| spec.name == "w").map(|spec| spec.dtype))
}

struct Writer {
    pattern: &'static Pattern,
    sketch: Sketch,
    language: Language,
    weights: Option<DType>,
    /// The C that decodes them, unless they are f32.
    reader: Option<String>,
}

/// A parameter of the generated functions.
struct Parameter {
    name: &'static str,
    /// As `args` has it.
    argument: String,
    c_type: &'static str,
}

impl Parameter {
    fn is_tensor(&self) -> bool {
        self.c_type.ends_with('*')
    }
}

fn quoted<'a>(words: impl IntoIterator<Item = &'a str>) -> String {
    words.into_iter().map(|word| format!("\"{word}\"")).collect::<Vec<_>>().join(", ")
}

fn mentions(body: &str, word: &str) -> bool {
    pattern(&format!(r"\b{word}\b")).is_match(&mask(body))
}

impl Writer {
    fn introduction(&self, file: &str) -> String {
        let Sketch { summary, example, .. } = self.sketch;
        let weights = self.weights.map(|format| format!(",weights={format}"));
        let case = format!("{}:{example}{}", self.pattern.name, weights.unwrap_or_default());
        let is_plain = file.chars().all(|c| c.is_alphanumeric() || "._-".contains(c));
        let file = if is_plain { file.to_owned() } else { format!("'{file}'") };
        let tuning = if matches!(self.language, Language::C | Language::Python) {
            String::new()
        } else {
            format!("//   kernelmark tune {file} {case}\n")
        };
        let summary = summary.replace('\n', "\n// ");
        format!(
            "// {summary}\n// Tensors are dense and row-major. This kernel is right and slow: make it fast.\n//\n//   kernelmark run {file} {case}\n//   kernelmark compare tuned {file} {case}\n{tuning}\n"
        )
    }

    /// Those that `pass` uses or, with none, those that any does.
    fn parameters(&self, pass: Option<&Pass>) -> Vec<Parameter> {
        let passes: Vec<&Pass> =
            pass.map_or(self.sketch.passes.iter().collect(), |pass| vec![pass]);
        let tensor = |name: &'static str| {
            let is_written = passes.iter().any(|pass| pass.writes.contains(&name));
            Parameter {
                name,
                argument: name.to_owned(),
                c_type: match is_written {
                    true => "float *",
                    false if name == "w" && self.reader.is_some() => "const void *",
                    false => "const float *",
                },
            }
        };
        let tensors = self
            .sketch
            .inputs
            .iter()
            .copied()
            .chain(self.sketch.scratch.iter().map(|scratch| scratch.0));
        let keys = self.pattern.keys.iter().filter(|key| key.1 != Kind::Format).map(|key| {
            // The key's own name is a function's.
            let name = if key.0 == "tanh" { "tanh_form" } else { key.0 };
            match key.1 {
                Kind::Number(_) => {
                    Parameter { name, argument: format!("f32:{}", key.0), c_type: "float " }
                }
                _ => Parameter { name, argument: key.0.to_owned(), c_type: "int " },
            }
        });
        let is_used = |parameter: &Parameter| {
            passes.iter().any(|pass| {
                mentions(pass.body, parameter.name) || mentions(pass.count, parameter.name)
            })
        };
        tensors.chain(["out"]).map(tensor).chain(keys).filter(is_used).collect()
    }

    fn args(&self, pass: Option<&Pass>) -> String {
        let (tensors, scalars): (Vec<_>, Vec<_>) =
            self.parameters(pass).into_iter().partition(Parameter::is_tensor);
        let [tensors, scalars] = [tensors, scalars]
            .map(|all| quoted(all.iter().map(|parameter| parameter.argument.as_str())));
        match self.language {
            Language::Wgsl => {
                format!("args = [{tensors}, [{scalars}]]  # by binding; the list is one uniform")
            }
            _ => format!("args = [{tensors}, {scalars}]"),
        }
    }

    fn header(&self) -> String {
        let mut lines =
            vec!["[kernelmark]".to_owned(), format!("pattern = \"{}\"", self.pattern.name)];
        let weights = self.weights.map(|format| format!("weights == '{format}'"));
        let conditions = ["dtype == 'f32'"].into_iter().chain(self.sketch.require);
        let conditions = conditions.chain(weights.as_deref());
        lines.push(format!("require = [{}]  # other cases are skipped", quoted(conditions)));
        let scratch = self.sketch.scratch.iter();
        lines.extend(scratch.map(|(name, shape)| {
            format!("tensors.{name} = {{ shape = [{}], role = \"scratch\" }}", quoted(*shape))
        }));
        lines.extend(match self.language {
            Language::C => vec![
                "# tune.TILE = [32, 16, 64]  # values for `kernelmark tune` to try, as a macro".to_owned(),
                "# flags = [\"-fopenmp\"]     # then --threads says how many".to_owned(),
            ],
            _ => vec!["tune.BLOCK = [64, 32, 128, 256]  # for `kernelmark tune`; the first is the default".to_owned()],
        });
        lines.extend(match self.language {
            Language::C => None,
            Language::Wgsl => Some(self.args(None)),
            _ => Some("block = [\"BLOCK\"]".to_owned()),
        });
        for pass in &self.sketch.passes {
            lines.extend(
                (self.sketch.passes.len() > 1).then(|| "\n// [[kernelmark.launch]]".to_owned()),
            );
            lines.push(format!("entry = \"{}\"", pass.name));
            lines.extend((self.language != Language::Wgsl).then(|| self.args(Some(pass))));
            lines.extend(match self.language {
                Language::C => None,
                Language::Wgsl => {
                    Some(format!("grid = [\"min(ceil_div({}, BLOCK), 65535)\"]", pass.count))
                }
                _ => Some(format!("grid = [\"ceil_div({}, BLOCK)\"]", pass.count)),
            });
        }
        lines.iter().map(|line| format!("// {line}\n").replace("// \n", "//\n")).collect()
    }

    fn preamble(&self) -> String {
        let mut text = match self.language {
            Language::C => "\n#include <math.h>\n".to_owned(),
            Language::Hip => "\n#include <hip/hip_runtime.h>\n".to_owned(),
            Language::Metal => "\n#include <metal_stdlib>\nusing namespace metal;\n".to_owned(),
            Language::Wgsl => self.bindings(),
            _ => String::new(),
        };
        text.extend(self.reader.as_deref());
        let signature = match self.language {
            Language::Wgsl => "fn erf(x: f32) -> f32",
            Language::Metal => "static float erf(float x)",
            _ => return text,
        };
        if self.sketch.passes.iter().any(|pass| mentions(pass.body, "erff")) {
            let body = self.translate(ERF, 1);
            text += &format!(
                "\n// The language has none. This is Abramowitz and Stegun's 7.1.26, good to 1.5e-7.\n{signature} {{\n{body}}}\n"
            );
        }
        text
    }

    fn bindings(&self) -> String {
        let (tensors, scalars): (Vec<_>, Vec<_>) =
            self.parameters(None).into_iter().partition(Parameter::is_tensor);
        let fields = scalars.iter().map(|scalar| {
            format!("{}: {}", scalar.name, if scalar.c_type == "int " { "i32" } else { "f32" })
        });
        let mut text = format!("\nstruct Keys {{ {} }}\n\n", fields.collect::<Vec<_>>().join(", "));
        for (binding, Parameter { name, c_type, .. }) in tensors.iter().enumerate() {
            let access = if c_type.starts_with("const") { "read" } else { "read_write" };
            text += &format!(
                "@group(0) @binding({binding}) var<storage, {access}> {name}: array<f32>;\n"
            );
        }
        text + &format!("@group(0) @binding({}) var<uniform> keys: Keys;\n", tensors.len())
    }

    fn kernels(&self) -> String {
        self.sketch
            .passes
            .iter()
            .map(|pass| format!("\n// {}\n{}}}\n", pass.comment, self.kernel(pass)))
            .collect()
    }

    /// Without its last brace.
    fn kernel(&self, pass: &Pass) -> String {
        let (Pass { name, count, body, .. }, parameters) = (pass, self.parameters(Some(pass)));
        let list = parameters
            .iter()
            .map(|parameter| format!("{}{}", parameter.c_type, parameter.name))
            .collect::<Vec<_>>()
            .join(", ");
        let guarded = || format!("    if (i >= {count}) return;\n{}", self.translate(body, 1));
        match self.language {
            Language::C => format!(
                "void {name}({list}) {{\n    for (int i = 0; i < {count}; i++) {{\n{}    }}\n",
                self.translate(body, 2)
            ),
            Language::Wgsl => {
                let scalars = parameters.iter().filter(|parameter| !parameter.is_tensor());
                let keys: String = scalars
                    .map(|scalar| format!("    let {0} = keys.{0};\n", scalar.name))
                    .collect();
                format!(
                    "@compute @workgroup_size(BLOCK)\nfn {name}(@builtin(global_invocation_id) id: vec3u, @builtin(num_workgroups) grid: vec3u) {{\n{keys}    for (var i = i32(id.x); i < {count}; i += i32(grid.x) * BLOCK) {{\n{}    }}\n",
                    self.translate(body, 2)
                )
            }
            Language::Metal => {
                let declare = |(index, parameter): (usize, &Parameter)| {
                    let (space, reference) =
                        if parameter.is_tensor() { ("device", "") } else { ("constant", "&") };
                    format!(
                        "    {space} {}{reference}{} [[buffer({index})]],\n",
                        parameter.c_type, parameter.name
                    )
                };
                let list: String = parameters.iter().enumerate().map(declare).collect();
                format!(
                    "kernel void {name}(\n{list}    uint position [[thread_position_in_grid]]) {{\n    int i = position;\n{}",
                    guarded()
                )
            }
            _ => format!(
                "__global__ void {name}({list}) {{\n    int i = blockIdx.x * blockDim.x + threadIdx.x;\n{}",
                guarded()
            ),
        }
    }

    /// A body, which is written in the C that these few rules can turn into the others.
    fn translate(&self, body: &str, depth: usize) -> String {
        let overloaded = [(r"\b(exp|sqrt|erf)f\(", "$1("), (r"\bf(max|min|abs)f\(", "$1(")];
        let declarations = [
            (r"\bint (\w+) =", "var $1: i32 ="),
            (r"\bfloat (\w+) =", "var $1: f32 ="),
            (r"\(float\)(\w+)", "f32($1)"),
        ];
        let rules = match self.language {
            Language::Wgsl => [&overloaded[..], &declarations].concat(),
            Language::Metal => overloaded.into(),
            _ => Vec::new(),
        };
        let body = rules.iter().fold(body.to_owned(), |body, (from, to)| {
            pattern(from).replace_all(&body, *to).into_owned()
        });
        body.trim().lines().map(|line| format!("{}{line}\n", "    ".repeat(depth))).collect()
    }
}
