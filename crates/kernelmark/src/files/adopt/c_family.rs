//! The signature of a function in C, C++, CUDA or HIP.

use std::collections::BTreeSet;

use kernelmark_core::Result;

use super::arguments::{Call, Kind, Parameter};
use super::launch::{geometry, usual_value};
use super::{Entry, Lines, PatternOf, choose, list, vocabulary};
use crate::files::functions::{Function, Variable, code_of, fields, functions};
use crate::files::{Language, Source, pattern};

pub fn read(
    source: &Source,
    language: Language,
    wanted: Option<&str>,
    pattern_of: PatternOf,
    lines: &mut Lines,
) -> Result<(Entry, Call)> {
    let mut all = functions(&source.text);
    all.retain(|it| it.name != "main" && !it.specifiers.contains("__device__"));
    let names: Vec<&str> = all.iter().map(|function| &*function.name).collect();
    let function = &all[choose(&names, wanted, &likely(&all))?];
    let parameters: Vec<_> =
        function.parameters.iter().flat_map(|it| parameter(it, source)).collect();
    let mut call = Call::new(&parameters, pattern_of(&function.name, &parameters));

    let is_type = |it: &Variable| ["class", "typename"].contains(&it.type_name.as_str());
    let given = wanted.and_then(|name| Some(&name[name.find('<')?..]));
    let tunables: Vec<_> =
        function.template.iter().filter(|it| !is_type(it) && given.is_none()).collect();
    for it in &tunables {
        let usual = if it.type_name.ends_with("bool") { "false" } else { usual_value(&it.name) };
        let value =
            it.default.as_deref().filter(|value| value.parse::<i64>().is_ok()).unwrap_or(usual);
        lines.guessed(
            &format!("tune.{}", it.name),
            &format!("[{value}]"),
            "add more values for `kernelmark tune` to try",
        );
    }
    let arguments: Vec<&str> =
        function.template.iter().map(|it| if is_type(it) { "dtype" } else { &it.name }).collect();
    let arguments =
        if arguments.is_empty() { String::new() } else { format!("<{}>", arguments.join(", ")) };

    if is_kernel(function) {
        let mut names: Vec<String> = tunables.iter().map(|it| it.name.clone()).collect();
        for name in sizes_left_to_a_tuner(&source.text) {
            if !names.contains(&name) {
                lines.guessed(&format!("tune.{name}"), &list(&[usual_value(&name)]), "");
                names.push(name);
            }
        }
        let launch = geometry(&call, &names, None, code_of(&source.text).contains("threadIdx.y"));
        lines.guessed(
            "grid",
            &list(&launch.grid),
            "take it from the code that launches the kernel",
        );
        lines.guessed("block", &list(&launch.block), "");
    } else {
        call.is_told_every_size = true;
        if matches!(language, Language::Cuda | Language::Hip) {
            lines.known("launch", "\"host\"");
        } else if source.text.contains("#pragma omp") {
            lines.guessed("flags", "[\"-fopenmp\"]", "it has OpenMP's pragmas");
        }
    }
    let spelt = function
        .parameters
        .iter()
        .map(|it| format!("{} {}", it.type_name, it.name).replace("* ", "*"));
    let signature = format!("({})", spelt.collect::<Vec<_>>().join(", "));
    let name = format!("{}{}", function.name, given.unwrap_or(&arguments));
    Ok((Entry { name, signature }, call))
}

/// Kernel Tuner has a convention for these names, and defines them when it builds.
fn sizes_left_to_a_tuner(text: &str) -> BTreeSet<String> {
    let code = code_of(text);
    let names = pattern(r"\b(?:block|tile)_size_[xy]\b");
    let is_variable = |name: &str| pattern(&format!(r"\bint\s+{name}\b")).is_match(&code);
    let found: BTreeSet<_> = names.find_iter(&code).map(|it| it.as_str().to_owned()).collect();
    found.into_iter().filter(|name| !is_variable(name)).collect()
}

fn is_kernel(function: &Function) -> bool {
    function.specifiers.contains("__global__")
}

/// The places of the functions that could be the kernel, narrowed by each sign that some of them show.
fn likely(all: &[Function]) -> Vec<usize> {
    let signs: [fn(&Function) -> bool; 4] = [
        is_kernel,
        |it| it.parameters.iter().any(|parameter| parameter.type_name.contains('*')),
        |it| vocabulary::pattern_named(&it.name).is_some(),
        |it| !it.specifiers.contains("static"),
    ];
    signs.iter().fold((0..all.len()).collect(), |left: Vec<usize>, sign| {
        let showing: Vec<usize> = left.iter().copied().filter(|it| sign(&all[*it])).collect();
        if showing.is_empty() { left } else { showing }
    })
}

fn parameter(variable: &Variable, source: &Source) -> Vec<Parameter> {
    let of_kind = |it: &Variable, kind| Parameter { name: it.name.clone(), kind };
    let members = source.texts().find_map(|text| fields(&variable.type_name, text));
    let Some(members) = members else { return vec![of_kind(variable, kind(&variable.type_name))] };
    let members = members.iter().map(|it| of_kind(it, kind(&it.type_name)));
    [of_kind(variable, Kind::Structure)]
        .into_iter()
        .chain(members)
        .chain([of_kind(variable, Kind::End)])
        .collect()
}

/// The first row that fits wins.
const INTEGER_ELEMENTS: [(&str, &str); 5] = [
    ("uint8_t|unsigned char", "u8"),
    ("int8_t|char", "i8"),
    ("int64_t|long", "i64"),
    ("uint32_t|uint|unsigned", "u32"),
    ("int32_t|int", "i32"),
];

fn kind(type_name: &str) -> Kind {
    let is = |words: &str| pattern(&format!(r"\b(?:{words})\b")).is_match(type_name);
    match type_name.split_once('*') {
        Some((pointee, _)) => Kind::Pointer {
            is_written: !pointee.contains("const"),
            dtype: INTEGER_ELEMENTS.iter().find(|(words, _)| is(words)).map(|row| row.1),
        },
        None if is("cudaStream_t|hipStream_t|CUstream") => Kind::Stream,
        None if is("double") => Kind::Real("f64:"),
        None if is("float|floatX|real|scalar_t|T") => Kind::Real("f32:"),
        None if is("long|s?size_t|u?int64_t|ptrdiff_t") => Kind::Integer("i64:"),
        None => Kind::Integer(""),
    }
}
