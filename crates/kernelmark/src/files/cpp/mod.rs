//! C++ that goes around a user's source, in `.cpp`, `.cu` and `.hip` files alike.

mod assertions;

use kernelmark_core::Error;

use self::assertions::{Assertions, Passing, field_class};
use super::host::{CALL, EXPORTS, c_type};
use super::{Argument, Recipe, does_not_compile, line_one_of};

/// How the names of our own made-up files begin, in a compiler's messages.
const OURS: &str = "kernelmark-";

/// What goes before the source, and after it.
pub struct Wrapping {
    before: String,
    after: String,
    assertions: Assertions,
    /// What an entry must be.
    wanted: &'static str,
}

impl Wrapping {
    fn new(headers: &[&str], wanted: &'static str) -> Self {
        let before =
            line_one_of("kernelmark-prelude") + include_str!("signature.hpp") + &headers.concat();
        let after = line_one_of("kernelmark-signature");
        Self { before, after, assertions: Assertions::default(), wanted }
    }

    /// Holds the arguments to the parameters of `__global__` functions, which are given their bytes.
    pub fn of_kernels(recipe: &Recipe) -> Self {
        let mut all = Self::new(&[], "__global__ function");
        for (index, step) in recipe.steps.iter().enumerate() {
            let kernel = format!("kernelmark_kernel_{index}");
            all.after +=
                &format!("typedef kernelmark_signature<decltype(&{})> {kernel};\n", step.entry);
            all.after += &all.assertions.about(&kernel, step, recipe, Passing::Bytes);
        }
        all
    }

    /// The same for host functions, with the exports that call them.
    pub fn of_host_functions(recipe: &Recipe) -> Self {
        let mut all = Self::new(&[include_str!("call.hpp")], "function");
        let (mut words, mut calls) = (0.., String::new());
        for (index, step) in recipe.steps.iter().enumerate() {
            let (mut typed, mut converted) = (Vec::new(), Vec::new());
            for (position, argument) in step.args.iter().enumerate() {
                let fields = argument.fields().iter().zip(&mut words).map(|(field, word)| {
                    let c_type = c_type(field, recipe);
                    let value = format!("kernelmark_read<{c_type}>(kernelmark_words + {word})");
                    (
                        format!(
                            "kernelmark_field<'{}', 0, {c_type}>{{{value}}}",
                            field_class(field)
                        ),
                        value,
                    )
                });
                let (fields, values): (Vec<_>, Vec<_>) = fields.unzip();
                let (fields, values) = (fields.join(", "), values.join(", "));
                let wanted = format!("kernelmark_at<kernelmark_kernel, {position}>");
                if let Argument::Group(_) = argument {
                    converted.push(format!(
                        "kernelmark_structure<{wanted}>{{{{{fields}}}}}.kernelmark_get()"
                    ));
                    typed.push(format!("{{{values}}}"));
                } else {
                    converted.push(format!("({wanted}){values}"));
                    typed.push(values);
                }
            }
            let assertions =
                all.assertions.about("kernelmark_kernel", step, recipe, Passing::Values);
            let (entry, typed, converted) = (&step.entry, typed.join(", "), converted.join(", "));
            // A name with overloads, or with template arguments left to deduce, has no one signature.
            // The arguments' own types then choose.
            all.after += &format!(
                "template <class KmWord> auto kernelmark_find_{index}(KmWord kernelmark_later, int) -> decltype(kernelmark_signature_of(kernelmark_later, &{entry}));
template <class KmWord> kernelmark_signature<void> kernelmark_find_{index}(KmWord, long);
template <class KmWord> static inline void kernelmark_step_{index}(const KmWord *kernelmark_words) {{
typedef decltype(kernelmark_find_{index}(KmWord(), 0)) kernelmark_kernel;
if constexpr (kernelmark_kernel::kernelmark_count < 0) {{ (void){entry}({typed}); }} else {{
{assertions}(void){entry}({converted});
}}}}
"
            );
            calls += &format!("kernelmark_step_{index}(kernelmark_words);\n");
        }
        all.after += &format!(
            "extern \"C\" {{\n{EXPORTS}KERNELMARK_EXPORT void {CALL}(const unsigned long long *kernelmark_words) {{\n{calls}}}}}\n"
        );
        all
    }

    pub fn around(&self, source: &str) -> String {
        format!("{}{source}{}", self.before, self.after)
    }

    /// Whether the first error in a compiler's log is about the header, and not the source.
    pub fn blames_header(log: &str) -> bool {
        first_error(log).is_some_and(|line| line.starts_with(OURS) || line.contains("name_map"))
    }

    /// The error for a build that failed with this log.
    pub fn explain(&self, log: &str, recipe: &Recipe) -> Error {
        let name = &recipe.file.source().name;
        if !Self::blames_header(log) {
            let is_theirs = |line: &&str| {
                let is_tally = line.contains("detected in the compilation of");
                !line.contains("kernelmark_") && !line.starts_with(OURS) && !is_tally
            };
            let own: Vec<&str> = log.lines().filter(is_theirs).collect();
            return does_not_compile(name, &own.join("\n"));
        }
        // With no function to look at, every assertion about its parameters fails too.
        let is_found = first_error(log).is_some_and(|line| line.contains("assert"));
        self.assertions.failure(log).filter(|_| is_found).unwrap_or_else(|| {
            let cause = first_error(log).and_then(|line| line.split_once("error: "));
            let cause = cause.map_or("", |halves| halves.1);
            let entries: Vec<&str> = recipe.steps.iter().map(|step| step.entry.as_str()).collect();
            let (entries, wanted) = (entries.join("` or `"), self.wanted);
            Error::failed(format!("{name} has no one {wanted} called `{entries}` that takes `args`: {cause:.300}"))
                .with_help(format!("make `entry` the name of a {wanted}, with its namespace and all of its template arguments"))
        })
    }
}

fn first_error(log: &str) -> Option<&str> {
    log.lines().find(|line| line.contains("error:") && !line.starts_with(char::is_whitespace))
}
