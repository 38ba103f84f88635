//! The bindings of a WGSL shader, and the names that its project sets from outside.

use kernelmark_core::Result;

use super::arguments::{Call, Kind, Parameter};
use super::launch::{geometry, usual_value};
use super::{Entry, Lines, PatternOf, choose, list, vocabulary};
use crate::files::expression::Value;
use crate::files::wgsl::missing_name;
use crate::files::{Expanded, Source, mask, pattern};

const MOST_NAMES: usize = 64;

pub fn read(
    source: &Source,
    wanted: Option<&str>,
    pattern_of: PatternOf,
    lines: &mut Lines,
) -> Result<(Entry, Call)> {
    let operation = pattern_of(wanted.unwrap_or_default(), &[]);
    let (switches, mut others): (Vec<_>, Vec<_>) = switches(source).into_iter().partition(|name| {
        let is_operation = operation
            .is_some_and(|it| name.trim_start_matches("OP_").eq_ignore_ascii_case(it.name));
        is_operation || name.ends_with("_F32")
    });
    let (code, mut names) = expand(source, &switches)?;
    names.extend(undeclared(&code));

    let entries = pattern(r"@workgroup_size\(([^{;]*?)\)\s*(?:@compute\s*)?fn\s+(\w+)");
    let entries: Vec<[&str; 2]> =
        entries.captures_iter(&code).map(|found| found.extract().1).collect();
    let entry_names: Vec<&str> = entries.iter().map(|entry| entry[1]).collect();
    let [size, name] =
        entries[choose(&entry_names, wanted, &(0..entries.len()).collect::<Vec<_>>())?];
    let (parameters, signature) = bindings(&code);
    let call = Call::new(&parameters, operation.or_else(|| pattern_of(name, &[])));

    // A template's workgroup size is the header's to choose, and any other is the shader's own.
    let side_of = |name: &str| {
        let axis = name.to_lowercase().strip_prefix("workgroup_size_")?.chars().next()?;
        "xyz".find(axis)
    };
    let own_size = size
        .split(',')
        .map(|side| side.trim().trim_end_matches('u').to_owned())
        .filter(|it| !it.is_empty());
    let own_size = names.iter().all(|name| side_of(name).is_none()).then(|| own_size.collect());
    let ids = pattern(r"@builtin\((?:global|local)_invocation_id\)\s*(\w+)");
    let uses_y = ids.captures_iter(&code).any(|found| code.contains(&format!("{}.y", &found[1])));
    let launch = geometry(&call, &names, own_size, uses_y);
    lines.guessed("grid", &list(&launch.grid), "take it from the code that dispatches the shader");
    // The sides come last, since they may be made of the other names.
    names.sort_by_key(|name| side_of(name));
    for name in &names {
        let key = call
            .pattern
            .and_then(|it| vocabulary::integer(name, it))
            .filter(|key| call.sizes().contains(key));
        let side = side_of(name).map(|axis| launch.block.get(axis).map_or("1", String::as_str));
        let value = list(&[key.or(side).unwrap_or(usual_value(name))]);
        lines.guessed(&format!("defines.{name}"), value.trim_matches(['[', ']']), "");
    }
    switches.iter().for_each(|name| lines.guessed(&format!("defines.{name}"), "1", ""));
    others.retain(|name| source.text.contains(name.as_str()));
    if !others.is_empty() {
        lines.remark(&format!(
            "It also tests these, which `defines` can set: {}",
            others.join(", ")
        ));
    }
    Ok((Entry { name: name.to_owned(), signature }, call))
}

/// The macros that the shader tests and never defines.
fn switches(source: &Source) -> Vec<String> {
    let (code, mut names) = (source.texts().map(mask).collect::<String>(), Vec::<String>::new());
    for found in pattern(r"(?:#\s*ifn?def|\bdefined\s*\()\s*(\w+)").captures_iter(&code) {
        let is_own = pattern(&format!(r"#\s*define\s+{}\b", &found[1])).is_match(&code);
        names.extend(
            (!is_own && names.iter().all(|name| *name != found[1])).then(|| found[1].to_owned()),
        );
    }
    names
}

/// The shader's code, and the names that its template needed values for.
fn expand(source: &Source, switches: &[String]) -> Result<(String, Vec<String>)> {
    let macros: Vec<_> = switches.iter().map(|name| (name.clone(), Value::Whole(1))).collect();
    let mut names: Vec<String> = Vec::new();
    loop {
        let scope =
            names.iter().map(|name| (name.clone(), Value::of_text(usual_value(name)))).collect();
        match Expanded::new(source, &macros, &scope) {
            Ok(expanded) => return Ok((mask(&expanded.text), names)),
            Err(error) => match missing_name(&error).filter(|_| names.len() < MOST_NAMES) {
                Some(name) => names.push(name.to_owned()),
                None => return Err(error),
            },
        }
    }
}

/// The names in capitals that the code uses and never declares.
fn undeclared(code: &str) -> Vec<String> {
    let mut names: Vec<String> = Vec::new();
    for found in pattern(r"\b[A-Z][A-Z0-9_]+\b").find_iter(code) {
        let name = found.as_str();
        let declaration = format!(
            r"(?:\b(?:let|var|const|override|fn|alias|struct)\s+|>\s*){name}\s*[:=({{;]|\b{name}\s*:"
        );
        if names.iter().all(|known| known != name) && !pattern(&declaration).is_match(code) {
            names.push(name.to_owned());
        }
    }
    names
}

/// The parameters that the bindings stand for, and their names in a list.
fn bindings(code: &str) -> (Vec<Parameter>, String) {
    let binding =
        pattern(r"@binding\(([^;@]*)\)\s*(?:@group\(\w+\)\s*)?var\s*<([^>]*)>\s*(\w+)\s*:\s*(\w+)");
    let mut all: Vec<[&str; 4]> =
        binding.captures_iter(code).map(|found| found.extract().1).collect();
    all.sort_by_key(|[number, ..]| number.trim().parse::<u32>().unwrap_or(u32::MAX));
    let scalar = |name: &str, type_name: &str| Parameter {
        name: name.to_owned(),
        kind: if type_name.starts_with('f') { Kind::Real("f32:") } else { Kind::Integer("") },
    };
    let (mut parameters, mut spelt) = (Vec::new(), Vec::new());
    for [_, space, name, type_name] in all {
        let body = pattern(&format!(r"\bstruct\s+{type_name}\s*\{{([^}}]*)\}}")).captures(code);
        let body = body.and_then(|found| found.get(1)).map(|body| body.as_str());
        let of_kind = |kind| Parameter { name: name.to_owned(), kind };
        match body.filter(|body| !body.contains("array")) {
            Some(body) => {
                let field = pattern(r"(\w+)\s*:\s*(\w+)");
                let fields: Vec<_> =
                    field.captures_iter(body).map(|it| scalar(&it[1], &it[2])).collect();
                spelt.push(format!(
                    "{name} {{{}}}",
                    fields.iter().map(|it| &*it.name).collect::<Vec<_>>().join(", ")
                ));
                parameters.extend(
                    [of_kind(Kind::Structure)]
                        .into_iter()
                        .chain(fields)
                        .chain([of_kind(Kind::End)]),
                );
                continue;
            }
            None if space.contains("uniform") => parameters.push(scalar(name, type_name)),
            None => parameters.push(of_kind(Kind::Pointer {
                is_written: space.contains("read_write"),
                dtype: None,
            })),
        }
        spelt.push(name.to_owned());
    }
    (parameters, format!("the bindings {}", spelt.join(", ")))
}
