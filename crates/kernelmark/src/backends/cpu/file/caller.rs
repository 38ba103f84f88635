//! The C that calls a kernel. It is compiled with the kernel, so the compiler holds the header's
//! arguments to the real prototype. They come as words, so one build serves every case.

use kernelmark_core::{DType, Error};

use crate::files::{Argument, Recipe, ScalarType, line_one_of, pattern, unfit_element_types};

/// `void (const unsigned long long *words)`: one call.
pub const CALL: &str = "kernelmark_call";
/// `void (int threads)`.
pub const USE_THREADS: &str = "kernelmark_use_threads";
/// Each step has a made-up file, whose first line is its name and the rest one argument each.
const STEP: &str = "kernelmark-step-";

pub fn text(recipe: &Recipe) -> String {
    let mut text = line_one_of("kernelmark-caller");
    for error in ["int-conversion", "implicit-function-declaration", "float-conversion"] {
        text += &format!("#pragma GCC diagnostic error \"-W{error}\"\n");
    }
    text += &format!(
        r#"#pragma GCC diagnostic warning "-Wincompatible-pointer-types"
#pragma GCC visibility push(default)
void {USE_THREADS}(int kernelmark_threads) {{
#ifdef _OPENMP
    extern void omp_set_num_threads(int);
    omp_set_num_threads(kernelmark_threads);
#endif
    (void)kernelmark_threads;
}}
void {CALL}(const unsigned long long *kernelmark_words) {{
"#
    );
    let mut word = 0..;
    for (index, step) in recipe.steps.iter().enumerate() {
        let arguments = step.args.iter().zip(&mut word).map(|(argument, word)| {
            format!("\n*({} const *)(kernelmark_words + {word})", type_of(argument, recipe))
        });
        let arguments: Vec<String> = arguments.collect();
        text += &format!(
            "{}{}({});\n",
            line_one_of(&format!("{STEP}{index}")),
            step.entry,
            arguments.join(",")
        );
    }
    text + "}\n"
}

fn type_of(argument: &Argument, recipe: &Recipe) -> &'static str {
    match argument {
        Argument::Tensor(index) => match recipe.tensors[*index].dtype {
            DType::F32 => "float *",
            DType::F16 | DType::BF16 => "unsigned short *",
            DType::I32 | DType::U32 => "int *",
            DType::I64 => "long long *",
            _ => "char *",
        },
        Argument::Scalar(scalar) => match scalar.kind {
            ScalarType::I32 => "int",
            ScalarType::U32 => "unsigned",
            ScalarType::I64 => "long long",
            ScalarType::U64 => "unsigned long long",
            ScalarType::F32 => "float",
            ScalarType::F64 => "double",
            ScalarType::Null => "void *",
        },
        Argument::Group(_) => "void *",
    }
}

/// What GCC's or Clang's messages say against the header's arguments. Other pointer types are only
/// warned of, since a kernel may rightly see a tensor as rows or as vectors.
pub fn complaint(log: &str, recipe: &Recipe) -> Option<Error> {
    let heading = pattern(&format!(r"(?m)^{STEP}(\d+):(\d+):[\d:]* (error|warning): (.*)$"));
    let expected = pattern(r"(?:expected|to parameter of type) '([^']*)'(?: [{(]aka '([^']*)')?");
    heading.captures_iter(log).find_map(|found| {
        let step = recipe.steps.get(found[1].parse::<usize>().ok()?)?;
        let position =
            found[2].parse::<usize>().ok()?.checked_sub(2).filter(|at| *at < step.args.len());
        let (is_error, message) = (&found[3] == "error", &found[4]);
        let details = log[found.get(4)?.start()..].split(STEP).next()?;
        let takes = expected
            .captures(details)
            .and_then(|types| types.get(2).or(types.get(1)))
            .map(|found| found.as_str());
        if !is_error {
            let (position, takes) = position.zip(takes)?;
            let Argument::Tensor(index) = step.args[position] else { return None };
            let element =
                takes.replace("const ", "").replace("restrict", "").replace("long int", "long");
            let is_unfit = unfit_element_types(recipe.tensors[index].dtype)
                .contains(&element.trim().strip_suffix(" *")?);
            return is_unfit
                .then(|| recipe.mismatch(step, position, &format!("takes `{takes}` there")));
        }
        let (entry, given) = (&step.entry, step.args.len());
        Some(match (position, takes) {
            _ if message.contains("implicit declaration") || message.contains("undeclared") => {
                Error::failed(format!(
                    "{} has no function called `{entry}`",
                    recipe.file.source().name
                ))
                .with_help("make `entry` the name of the kernel")
            }
            _ if message.contains("too few") => step.disagreement(&format!(
                "`{entry}` takes more than the {given} arguments in `args`"
            )),
            _ if message.contains("too many") => step.disagreement(&format!(
                "`{entry}` takes fewer than the {given} arguments in `args`"
            )),
            (Some(position), Some(takes)) => {
                recipe.mismatch(step, position, &format!("takes `{takes}` there"))
            }
            (Some(position), None) => {
                recipe.mismatch(step, position, &format!("cannot take it: {message}"))
            }
            (None, _) => step.disagreement(&format!("`{entry}` cannot be called so: {message}")),
        })
    })
}
