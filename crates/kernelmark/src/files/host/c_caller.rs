//! The C that calls a kernel. It is compiled with the kernel's source, if there is one, so that the
//! compiler holds the header's arguments to the real prototype.

use kernelmark_core::{Error, Result};

use super::library::ENTRIES;
use super::{CALL, EXPORTS, c_type};
use crate::files::functions::functions;
use crate::files::{Argument, Recipe, Step, line_one_of, pattern, unfit_element_types};

/// Each step has a made-up file, whose first line is its name and the rest one argument each.
const STEP: &str = "kernelmark-step-";

fn around(declarations: &str, calls: &str) -> String {
    let errors = [
        "int-conversion",
        "implicit-function-declaration",
        "float-conversion",
        "missing-field-initializers",
    ];
    let pragmas = errors.map(|error| format!("#pragma GCC diagnostic error \"-W{error}\"\n"));
    format!(
        "{}{}#pragma GCC diagnostic warning \"-Wincompatible-pointer-types\"\n{EXPORTS}{declarations}\
         KERNELMARK_EXPORT void {CALL}(const unsigned long long *kernelmark_words) {{\n{calls}}}\n",
        line_one_of("kernelmark-caller"),
        pragmas.concat()
    )
}

fn read(c_type: &str, word: usize) -> String {
    format!("*({c_type} const *)(kernelmark_words + {word})")
}

/// The values of a structure's fields, in braces.
fn initialiser(
    fields: &[Argument],
    recipe: &Recipe,
    words: &mut impl Iterator<Item = usize>,
) -> String {
    let values = fields.iter().zip(words).map(|(field, word)| read(c_type(field, recipe), word));
    format!("{{{}}}", values.collect::<Vec<_>>().join(", "))
}

/// To follow the kernel's source.
pub fn of_source(recipe: &Recipe) -> Result<String> {
    let (mut words, mut calls) = (0.., String::new());
    for (index, step) in recipe.steps.iter().enumerate() {
        let mut arguments = Vec::new();
        for (position, argument) in step.args.iter().enumerate() {
            arguments.push(match argument {
                Argument::Group(fields) => {
                    structure(recipe, step, position)? + &initialiser(fields, recipe, &mut words)
                }
                _ => read(c_type(argument, recipe), words.next().unwrap_or_default()),
            });
        }
        let place = line_one_of(&format!("{STEP}{index}"));
        calls += &format!("{place}{}(\n{});\n", step.entry, arguments.join(",\n"));
    }
    Ok(around("", &calls))
}

/// The start of a compound literal for this parameter. C cannot name a parameter's type, so it is read
/// from the source.
fn structure(recipe: &Recipe, step: &Step, position: usize) -> Result<String> {
    let mut all = recipe.file.source().texts().flat_map(functions);
    let function = all.find(|function| function.name == step.entry);
    let parameter = function.and_then(|function| function.parameters.into_iter().nth(position));
    let type_name = parameter.map(|parameter| parameter.type_name).ok_or_else(|| {
        recipe.mismatch(step, position, "has no such parameter in plain sight in the source")
    })?;
    Ok(match type_name.split_once('*') {
        Some((pointee, _)) => format!("&({pointee})"),
        None => format!("({type_name})"),
    })
}

/// For a ready library, whose functions are put in [`ENTRIES`]. The header alone says what they take.
pub fn of_library(recipe: &Recipe) -> String {
    let (mut words, mut calls) = (0.., String::new());
    let mut declarations =
        format!("KERNELMARK_EXPORT void (*{ENTRIES}[{}])(void) = {{0}};\n", recipe.steps.len());
    // Two kernels with one text would share one loaded build, and so one set of slots.
    let entries: Vec<&str> = recipe.steps.iter().map(|step| step.entry.as_str()).collect();
    declarations += &format!("// For {entries:?} in {:?}\n", recipe.file.source_path());
    for (index, step) in recipe.steps.iter().enumerate() {
        let mut pass = |(position, argument): (usize, &Argument)| match argument {
            Argument::Group(fields) => {
                let name = format!("struct kernelmark_{index}_{position}");
                let declare =
                    |(number, field)| format!("{} field_{number}; ", c_type(field, recipe));
                let members: String = fields.iter().enumerate().map(declare).collect();
                declarations += &format!("{name} {{ {members}}};\n");
                (format!("({name}){}", initialiser(fields, recipe, &mut words)), name)
            }
            _ => {
                // A whole word serves a parameter of any width, except on Apple's packed stack.
                let c_type = match c_type(argument, recipe) {
                    "int" | "unsigned" if !cfg!(target_vendor = "apple") => "long long",
                    exact => exact,
                };
                (read(c_type, words.next().unwrap_or_default()), c_type.to_owned())
            }
        };
        let (values, types): (Vec<_>, Vec<_>) = step.args.iter().enumerate().map(&mut pass).unzip();
        calls += &format!(
            "((void (*)({})){ENTRIES}[{index}])({});\n",
            types.join(", "),
            values.join(", ")
        );
    }
    around(&declarations, &calls)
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
        let is_structure = position.is_some_and(|at| matches!(step.args[at], Argument::Group(_)));
        for (words, fields) in [("excess elements", "fewer"), ("missing", "more")] {
            if is_structure && message.contains(words) {
                let takes = format!("takes a structure with {fields} fields there");
                return Some(recipe.mismatch(step, position?, &takes));
            }
        }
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
