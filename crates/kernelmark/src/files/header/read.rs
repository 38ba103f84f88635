//! From TOML to a [`Header`], refusing all that can be known to be wrong without a case.

use kernelmark_core::device::OutInit;
use kernelmark_core::patterns::{Pattern, find};
use kernelmark_core::suggest::unknown;
use kernelmark_core::{Error, Result, Role};
use toml::de::{DeTable, DeValue};

use super::item::{Document, Item, Table};
use super::launches::{self, LAUNCH_KEYS};
use super::{Declaration, Header};
use crate::files::Language;
use crate::files::expression::{Value, is_name, is_name_part};
use crate::files::language::{CHOICES, LIBRARIES};
use crate::files::recipe::RESERVED;

const LONGEST: usize = 64 << 10;
const OPERATION_KEYS: [&str; 5] = ["reference", "expected", "flops", "bytes", "defaults"];
const OTHER_KEYS: [&str; 15] = [
    "pattern",
    "source",
    "device",
    "in_place",
    "defines",
    "constants",
    "launch",
    "tune",
    "require",
    "out_init",
    "precision",
    "input_limit",
    "assumes",
    "flags",
    "tensors",
];

/// `language` is that of the file which holds the header, unless that is a `.toml`.
pub(super) fn read(file: &str, text: &str, language: Option<Language>) -> Result<Header> {
    if text.trim_start().len() > LONGEST {
        return Err(Error::invalid(format!(
            "{file}: the header is longer than the limit of 64 KiB"
        ))
        .with_help("end it with a line that is not a comment"));
    }
    // Text that is copied from a web page has these for spaces.
    let text = &text.replace('\u{a0}', " ");
    let document = Document { file, text };
    let root = DeTable::parse(text).map_err(|error| {
        let help = match language {
            Some(_) => "the header is TOML, and runs to the first line that is not a comment",
            None => "put strings in quotes, and give each key once",
        };
        let place = document.place(error.span().map_or(0, |span| span.start));
        Error::invalid(error.message().trim()).at(place).with_help(help)
    })?;
    let root = DeValue::Table(root.into_inner());
    let mut top = Item::root(&document, &root);
    if let Some(section) = top.entries()?.into_iter().find(|entry| entry.key == "kernelmark") {
        if let Some(stray) = top.entries()?.into_iter().find(|entry| entry.key != "kernelmark") {
            let help = format!("put it under [kernelmark], or write [kernelmark.{}]", stray.key);
            return Err(
                stray.refuse(format!("`{}` is outside the header's table", stray.key), help)
            );
        }
        top = section;
    }
    header(&top.table(&[&LAUNCH_KEYS[..], &OTHER_KEYS, &OPERATION_KEYS].concat())?, language)
}

fn header(table: &Table, language: Option<Language>) -> Result<Header> {
    let string = |key| table.optional(key, |item| item.string().map(str::to_owned));
    let entries = |key| table.optional(key, Item::entries).map(Option::unwrap_or_default);
    let pattern = table.get("pattern").ok_or_else(|| table.missing("pattern", "\"matmul\""))?;
    let language = language_of(table, language)?;
    let flags = table.get("flags").map(Item::list).unwrap_or_default();
    let assumes = table.get("assumes").map(Item::list).unwrap_or_default();
    let is_host_launched = launches::is_host_launched(table, language)?;
    let mut header = Header {
        place: table.itself.place(),
        pattern: name(pattern, pattern.string()?)?,
        language,
        source: string("source")?,
        launches: launches::read(table, language, is_host_launched)?,
        is_host_launched,
        in_place: table.optional("in_place", Item::expression)?,
        defines: entries("defines")?.into_iter().map(define).collect::<Result<_>>()?,
        constants: entries("constants")?.into_iter().map(constant).collect::<Result<_>>()?,
        tunables: entries("tune")?.into_iter().map(tunable).collect::<Result<_>>()?,
        require: table.optional("require", Item::expressions)?.unwrap_or_default(),
        out_init: table.optional("out_init", Item::parsed)?.unwrap_or(OutInit::Nan),
        precision: table.optional("precision", Item::parsed)?,
        input_limit: table.optional("input_limit", input_limit)?,
        assumes: assumes.into_iter().map(Item::parsed).collect::<Result<_>>()?,
        flags: match table.get("flags").filter(|item| !item.is_list()) {
            Some(line) => line.string()?.split_whitespace().map(str::to_owned).collect(),
            None => flags
                .into_iter()
                .map(|flag| flag.string().map(str::to_owned))
                .collect::<Result<_>>()?,
        },
        tensors: entries("tensors")?.into_iter().map(declaration).collect::<Result<_>>()?,
        reference: string("reference")?,
        expected: string("expected")?,
        flops: table.optional("flops", Item::expression)?,
        bytes: table.optional("bytes", Item::expression)?,
        defaults: entries("defaults")?.into_iter().map(default).collect::<Result<_>>()?,
    };
    ensure_keys_apply(table, &header)?;
    declare_result_in_place(&mut header);
    match find(&header.pattern.to_lowercase()) {
        Ok(built_in) if !header.has_own_operation() => {
            built_in.name.clone_into(&mut header.pattern);
            ensure_leaves_alone(built_in, table, &header)?;
        }
        _ if header.operands().next().is_some() => ensure_has_output(&header)?,
        Ok(_) => {}
        Err(_) if header.reference.is_some() => {}
        Err(error) => {
            let choices = error.help().unwrap_or_default();
            let help = format!(
                "{choices}. An operation of your own needs its `tensors`, or a `reference` that declares them"
            );
            return Err(pattern.blame(error.with_help(help)));
        }
    }
    Ok(header)
}

fn ensure_keys_apply(table: &Table, header: &Header) -> Result<()> {
    let language = header.language;
    let has_no_flags = language.is_built() || matches!(language, Language::Wgsl | Language::Python);
    let has_constants = matches!(language, Language::Cuda | Language::Hip | Language::Ready)
        && !header.is_host_launched;
    for (key, is_idle, cause) in [
        ("flags", has_no_flags, "no compiler takes `flags` for this kind of file"),
        (
            "defines",
            language.is_built(),
            "this file is already compiled, so `defines` cannot reach it",
        ),
        (
            "constants",
            !has_constants,
            "`constants` are for the __constant__ arrays of a kernel that kernelmark launches on a GPU",
        ),
        (
            "out_init",
            header.in_place.is_some(),
            "with `in_place` the result starts as the input, so `out_init` has no effect",
        ),
    ] {
        if let Some(item) = table.get(key).filter(|_| is_idle) {
            return Err(item.refuse(cause, format!("remove `{key}`")));
        }
    }
    let defines = table.optional("defines", Item::entries)?.unwrap_or_default();
    let is_tuned = |item: &&Item| header.tunables.iter().any(|tunable| tunable.0 == item.key);
    defines.iter().find(is_tuned).map_or(Ok(()), |twice| {
        Err(twice.refuse(format!("`{}` is under both `defines` and `tune`", twice.key), "keep one"))
    })
}

/// An operation that works in place need not declare its result, which is like that input.
fn declare_result_in_place(header: &mut Header) {
    let name = header.in_place.as_ref().map(|input| &input.text);
    let input = header.operands().find(|tensor| Some(&tensor.name) == name).cloned();
    if let Some(input) = input.filter(|_| header.operands().all(|it| !it.role.is_written())) {
        header.tensors.push(Declaration {
            name: "out".into(),
            role: Role::Output,
            range: None,
            ..input
        });
    }
}

fn define(item: Item) -> Result<(String, Value)> {
    let value = item.value()?;
    if value.to_string().contains(['\n', '\r']) {
        return Err(item.refuse(format!("`{}` has several lines", item.key), "write it on one"));
    }
    Ok((name(item, item.key)?, value))
}

fn constant(item: Item) -> Result<(String, super::Expression)> {
    if !item.key.split("::").all(is_name) {
        let help = "write the array's name and then the tensor's, as in constants.d_filter = \"w\"";
        return Err(item.refuse(format!("`{}` is not the name of an array", item.key), help));
    }
    Ok((item.key.to_owned(), item.expression()?))
}

fn input_limit(item: Item) -> Result<f32> {
    let limit = match item.value()? {
        Value::Whole(whole) => whole as f32,
        Value::Real(real) => real as f32,
        Value::Word(_) => f32::NAN,
    };
    (limit > 0.0 && limit.is_finite()).then_some(limit).ok_or_else(|| {
        let help = "give the largest magnitude that the kernel is meant for, such as 100";
        item.refuse("`input_limit` must be a positive number that f32 holds", help)
    })
}

fn language_of(table: &Table, own: Option<Language>) -> Result<Language> {
    let language = language_of_source(table, own)?;
    let Some(device) = table.get("device") else { return Ok(language) };
    if !language.is_library() {
        let cause = "`device` is for a shared library; a source runs where its language does";
        return Err(device.refuse(cause, "remove it, and choose a device with --device"));
    }
    let name = device.string()?.to_lowercase();
    let known = LIBRARIES.iter().find(|known| known.0 == name).map(|known| known.1);
    known.ok_or_else(|| device.blame(unknown("device", &name, LIBRARIES.map(|known| known.0))))
}

fn language_of_source(table: &Table, own: Option<Language>) -> Result<Language> {
    match (table.get("source"), own) {
        (None, Some(own)) => Ok(own),
        (None, None) => Err(table.missing("source", "\"kernel.cu\"")),
        (Some(source), Some(_)) => {
            Err(source.refuse("`source` is for a header in a .toml", "remove it"))
        }
        (Some(source), None) => Language::of(source.string()?.as_ref()).ok_or_else(|| {
            source.refuse(
                "the source's extension is not that of a kernel",
                format!("use .so, .ptx, .cubin, {CHOICES}"),
            )
        }),
    }
}

fn ensure_leaves_alone(pattern: &Pattern, table: &Table, header: &Header) -> Result<()> {
    let (name, help) = (
        pattern.name,
        "remove it, or make the operation your own by declaring all its `tensors`, `out` included",
    );
    if let Some(item) = OPERATION_KEYS.iter().find_map(|key| table.get(key)) {
        return Err(item.refuse(
            format!("`{}` is for an operation of your own, and {name} is built in", item.key),
            help,
        ));
    }
    if let Some(tensor) = header.operands().next() {
        let cause =
            format!("{name} is built in, so `{}` can only have the role \"scratch\"", tensor.name);
        return Err(Error::invalid(cause).at(&tensor.place).with_help(help));
    }
    let tunables = table.optional("tune", Item::entries)?.unwrap_or_default();
    match tunables.iter().find(|tunable| pattern.key_names().any(|key| key == tunable.key)) {
        Some(clash) => Err(clash.refuse(
            format!("`{}` is a key of {name}", clash.key),
            "give the tunable another name",
        )),
        None => Ok(()),
    }
}

fn ensure_has_output(header: &Header) -> Result<()> {
    header.operands().any(|tensor| tensor.role.is_written()).then_some(()).ok_or_else(|| {
        Error::invalid(format!("{} has no result", header.pattern))
            .at(&header.place)
            .with_help("give a tensor the role \"out\" or \"inout\"")
    })
}

fn name(item: Item, text: &str) -> Result<String> {
    if !is_name(text) || RESERVED.contains(&text) {
        let help = format!("use letters, digits and _, and none of {}", RESERVED.join(", "));
        return Err(item.refuse(format!("`{text}` cannot be a name here"), help));
    }
    Ok(text.to_owned())
}

fn tunable(item: Item) -> Result<(String, Vec<Value>)> {
    let mut values = Vec::new();
    for member in item.list() {
        let value =
            tunable_value(&member.value()?.to_string()).map_err(|error| member.blame(error))?;
        if !values.contains(&value) {
            values.push(value);
        }
    }
    if values.is_empty() {
        return Err(item.refuse(
            format!("`{}` has no value to try", item.key),
            "list some, the default first",
        ));
    }
    Ok((name(item, item.key)?, values))
}

/// A value goes into a macro and into a kernel's name, so it is one plain token.
pub fn tunable_value(text: &str) -> Result<Value> {
    let is_plain = !text.is_empty() && text.chars().all(|c| is_name_part(c) || ".+-:".contains(c));
    is_plain.then(|| Value::of_text(text)).ok_or_else(|| {
        Error::invalid(format!("a tunable cannot be `{text}`"))
            .with_help("use a number or one word")
    })
}

fn default(item: Item) -> Result<(String, Value)> {
    match item.value()? {
        Value::Word(_) => Err(item.refuse(
            format!("the default of `{}` is not a number", item.key),
            "write it with no quotes",
        )),
        number => Ok((name(item, item.key)?, number)),
    }
}

fn declaration(item: Item) -> Result<Declaration> {
    const ROLES: [(&str, Role); 4] = [
        ("in", Role::Input),
        ("out", Role::Output),
        ("inout", Role::InOut),
        ("scratch", Role::Scratch),
    ];
    let table = item.table(&["shape", "dtype", "role", "range"])?;
    let role = |item: Item| {
        let word = item.string()?;
        // Spelt out, "input" is nearer to "inout" than to what it means.
        let word = word.strip_suffix("put").unwrap_or(word);
        let known = ROLES.iter().find(|known| known.0 == word);
        known
            .map(|known| known.1)
            .ok_or_else(|| item.blame(unknown("role", word, ROLES.map(|known| known.0))))
    };
    let range = |item: Item| {
        item.expressions()?
            .try_into()
            .map_err(|_| item.refuse("a range has two ends", "write it as in [-1, 1]"))
    };
    let usual = if item.key == "out" { Role::Output } else { Role::Input };
    Ok(Declaration {
        name: name(item, item.key)?,
        place: item.place(),
        shape: table
            .get("shape")
            .ok_or_else(|| table.missing("shape", "[\"rows\", \"cols\"]"))?
            .expressions()?,
        dtype: table.optional("dtype", Item::parsed)?,
        role: table.optional("role", role)?.unwrap_or(usual),
        range: table.optional("range", range)?,
    })
}
