//! From TOML to a [`Header`], refusing all that can be known to be wrong without a case.

use kernelmark_core::device::OutInit;
use kernelmark_core::patterns::{Pattern, find};
use kernelmark_core::suggest::unknown;
use kernelmark_core::{Error, Result, Role};
use toml::de::{DeTable, DeValue};

use super::item::{Document, Item, Table};
use super::{Declaration, Header, Launch, Parameter};
use crate::files::Language;
use crate::files::expression::{Expression, Value, is_name, is_name_part};
use crate::files::language::CHOICES;
use crate::files::recipe::{RESERVED, ScalarType};

const LONGEST: usize = 64 << 10;
const LAUNCH_KEYS: [&str; 5] = ["entry", "args", "grid", "block", "shared_bytes"];
const OPERATION_KEYS: [&str; 5] = ["reference", "expected", "flops", "bytes", "defaults"];
const OTHER_KEYS: [&str; 9] =
    ["pattern", "source", "launch", "tune", "require", "out_init", "precision", "flags", "tensors"];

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
            Some(_) => "the header is TOML, and runs to the first line that is not a `//` comment",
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
    let header = Header {
        place: table.itself.place(),
        pattern: name(
            pattern,
            find(&pattern.string()?.to_lowercase()).map_or(pattern.string()?, |known| known.name),
        )?,
        language,
        source: string("source")?,
        launches: launches(table, language)?,
        tunables: entries("tune")?.into_iter().map(tunable).collect::<Result<_>>()?,
        require: table.optional("require", Item::expressions)?.unwrap_or_default(),
        out_init: table.optional("out_init", Item::parsed)?.unwrap_or(OutInit::Nan),
        precision: table.optional("precision", Item::parsed)?,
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
    if let Some(flags) =
        table.get("flags").filter(|_| matches!(language, Language::Wgsl | Language::Ready))
    {
        return Err(flags.refuse("no compiler takes `flags` for this kind of file", "remove them"));
    }
    match find(&header.pattern) {
        Ok(built_in) => ensure_leaves_alone(built_in, table, &header)?,
        Err(_) if header.operands().next().is_some() => ensure_has_output(&header)?,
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

fn language_of(table: &Table, own: Option<Language>) -> Result<Language> {
    match (table.get("source"), own) {
        (None, Some(own)) => Ok(own),
        (None, None) => Err(table.missing("source", "\"kernel.cu\"")),
        (Some(source), Some(_)) => {
            Err(source.refuse("`source` is for a header in a .toml", "remove it"))
        }
        (Some(source), None) => Language::of(source.string()?.as_ref()).ok_or_else(|| {
            source.refuse(
                "the source's extension is not that of a kernel",
                format!("use .ptx, .cubin, {CHOICES}"),
            )
        }),
    }
}

fn ensure_leaves_alone(pattern: &Pattern, table: &Table, header: &Header) -> Result<()> {
    let (name, help) = (pattern.name, "remove it, or give `pattern` a name of your own");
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

fn launches(table: &Table, language: Language) -> Result<Vec<Launch>> {
    let Some(several) = table.get("launch") else {
        return Ok(vec![launch(table, table, language)?]);
    };
    if let Some(entry) = table.get("entry") {
        return Err(entry.refuse(
            "there is an `entry` as well as a list of launches",
            "give each launch its own",
        ));
    }
    if several.list().is_empty() {
        return Err(
            several.refuse("there is no launch", "add a [[kernelmark.launch]] with an `entry`")
        );
    }
    several
        .list()
        .into_iter()
        .map(|own| launch(&own.table(&LAUNCH_KEYS)?, table, language))
        .collect()
}

/// What a launch leaves out, it takes from `shared`.
fn launch(own: &Table, shared: &Table, language: Language) -> Result<Launch> {
    let get = |key| own.get(key).or(shared.get(key));
    let (needed, allowed): (&[&str], &[&str]) = match language {
        Language::C => (&[], &[]),
        Language::Wgsl => (&["grid"], &["grid"]),
        _ => (&["grid", "block"], &LAUNCH_KEYS),
    };
    if let Some(key) = needed.iter().find(|key| get(key).is_none()) {
        return Err(
            own.missing(key, if *key == "grid" { "[\"ceil_div(n, 256)\"]" } else { "[256]" })
        );
    }
    if let Some(item) =
        LAUNCH_KEYS[2..].iter().filter(|key| !allowed.contains(key)).find_map(|key| get(key))
    {
        let help = match language {
            Language::C => "remove it: a C function is called once, and loops for itself",
            _ => "remove it: in WGSL, @workgroup_size and var<workgroup> say that",
        };
        return Err(item.refuse(format!("`{}` means nothing in this language", item.key), help));
    }
    let sides = |key| match get(key) {
        Some(item) if !(1..=3).contains(&item.list().len()) => Err(item.refuse(
            format!("`{key}` has {} sides", item.list().len()),
            "give one to three: x, y and z",
        )),
        item => item.map_or(Ok(Vec::new()), Item::expressions),
    };
    let args = get("args").ok_or_else(|| own.missing("args", "[\"x\", \"out\", \"n\"]"))?;
    let takes_groups = matches!(language, Language::Wgsl | Language::Metal);
    Ok(Launch {
        entry: entry(
            own.get("entry").ok_or_else(|| own.missing("entry", "\"my_kernel\""))?,
            language,
        )?,
        place: args.place(),
        args: args
            .list()
            .into_iter()
            .map(|arg| parameter(arg, takes_groups))
            .collect::<Result<_>>()?,
        grid: sides("grid")?,
        block: sides("block")?,
        shared_bytes: get("shared_bytes").map(Item::expression).transpose()?,
    })
}

fn entry(item: Item, language: Language) -> Result<String> {
    let text = item.string()?.trim();
    let is_valid = match language {
        Language::C | Language::Wgsl => is_name(text),
        _ => {
            !text.is_empty()
                && text.chars().all(|c| is_name_part(c) || " :<>,()+-*/%.$".contains(c))
        }
    };
    is_valid.then(|| text.to_owned()).ok_or_else(|| {
        item.refuse(
            format!("`{text}` is not the name of a function"),
            "give the name alone, with template arguments if it has any",
        )
    })
}

fn parameter(item: Item, may_be_group: bool) -> Result<Parameter> {
    if item.is_list() {
        if !may_be_group || item.list().is_empty() {
            return Err(item.refuse(
                "a list cannot stand here",
                "only WGSL and Metal take one, holding the scalars of one structure",
            ));
        }
        return item
            .list()
            .into_iter()
            .map(|member| parameter(member, false))
            .collect::<Result<_>>()
            .map(Parameter::Group);
    }
    let value = item.value()?;
    match (&value, value.to_string().split_once(':')) {
        (Value::Word(_), Some((kind, text))) => {
            let kind = ScalarType::named(kind.trim()).map_err(|error| item.blame(error))?;
            Ok(Parameter::Typed(kind, Expression::parse(text, &item.place())?))
        }
        _ => item.expression().map(Parameter::Plain),
    }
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
