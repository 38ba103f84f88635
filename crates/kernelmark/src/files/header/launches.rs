//! The keys of a header that say what to call, and with what.

use kernelmark_core::Result;

use super::item::{Item, Table};
use super::{Launch, Parameter};
use crate::files::Language;
use crate::files::ScalarType;
use crate::files::expression::{Expression, Value, is_name, is_name_part};

pub(super) const LAUNCH_KEYS: [&str; 6] =
    ["entry", "args", "grid", "block", "shared_bytes", "cluster"];

pub(super) fn is_host_launched(table: &Table, language: Language) -> Result<bool> {
    let is_library = matches!(language, Language::CudaLibrary | Language::HipLibrary);
    let word = table.get("launch").and_then(|item| Some((item, item.string().ok()?)));
    let Some((item, word)) = word else { return Ok(is_library) };
    if !word.eq_ignore_ascii_case("host") {
        let help = "write launch = \"host\", or list several launches as [[kernelmark.launch]]";
        return Err(item.refuse(format!("`launch` cannot be `{word}`"), help));
    }
    (is_library || matches!(language, Language::Cuda | Language::Hip)).then_some(true).ok_or_else(
        || {
            let help = match language {
                Language::Library => "say where its tensors are, as in device = \"cuda\"",
                _ => "remove it",
            };
            item.refuse("launch = \"host\" is for host code that uses a CUDA or ROCm device", help)
        },
    )
}

pub(super) fn read(
    table: &Table,
    language: Language,
    is_host_launched: bool,
) -> Result<Vec<Launch>> {
    let reader = Reader { shared: table, language, is_host_launched };
    let Some(several) = table.get("launch").filter(|item| item.string().is_err()) else {
        return Ok(vec![reader.launch(table)?]);
    };
    if let Some(entry) = table.get("entry") {
        let cause = "there is an `entry` as well as a list of launches";
        return Err(entry.refuse(cause, "give each launch its own"));
    }
    if several.list().is_empty() {
        return Err(
            several.refuse("there is no launch", "add a [[kernelmark.launch]] with an `entry`")
        );
    }
    several.list().into_iter().map(|own| reader.launch(&own.table(&LAUNCH_KEYS)?)).collect()
}

struct Reader<'a> {
    /// What a launch leaves out, it takes from here.
    shared: &'a Table<'a>,
    language: Language,
    is_host_launched: bool,
}

impl Reader<'_> {
    /// The keys for a launch's size that it must have, those that it may have, and why not the rest.
    fn geometry(&self) -> (&[&str], &[&str], &str) {
        match self.language {
            _ if self.is_host_launched => (&[], &[], "the host function chooses that itself"),
            Language::C | Language::Cpp | Language::Library | Language::Python => {
                (&[], &[], "the function is called once, and loops for itself")
            }
            Language::Wgsl => {
                (&["grid"], &["grid"], "in WGSL, @workgroup_size and var<workgroup> say that")
            }
            Language::Metal => (&["grid", "block"], &LAUNCH_KEYS[..5], "only CUDA has clusters"),
            _ => (&["grid", "block"], &LAUNCH_KEYS, ""),
        }
    }

    fn launch(&self, own: &Table) -> Result<Launch> {
        let get = |key| own.get(key).or(self.shared.get(key));
        let (needed, allowed, reason) = self.geometry();
        if let Some(key) = needed.iter().find(|key| get(key).is_none()) {
            let example = if *key == "grid" { "[\"ceil_div(n, 256)\"]" } else { "[256]" };
            let is_gpu_source = matches!(self.language, Language::Cuda | Language::Hip);
            let or =
                if is_gpu_source { "; or, for a host function, add launch = \"host\"" } else { "" };
            return Err(own.missing(key, &format!("{example}{or}")));
        }
        if let Some(item) =
            LAUNCH_KEYS[2..].iter().filter(|key| !allowed.contains(key)).find_map(|key| get(key))
        {
            let cause = format!("`{}` means nothing for this kind of kernel", item.key);
            return Err(item.refuse(cause, format!("remove it: {reason}")));
        }
        let sides = |key| match get(key) {
            Some(item) if !(1..=3).contains(&item.list().len()) => Err(item.refuse(
                format!("`{key}` has {} sides", item.list().len()),
                "give one to three: x, y and z",
            )),
            item => item.map_or(Ok(Vec::new()), Item::expressions),
        };
        let args = get("args").ok_or_else(|| own.missing("args", "[\"x\", \"out\", \"n\"]"))?;
        let entry = own.get("entry").ok_or_else(|| own.missing("entry", "\"my_kernel\""))?;
        Ok(Launch {
            entry: self.entry(entry)?,
            place: args.place(),
            args: args.list().into_iter().map(|arg| self.parameter(arg)).collect::<Result<_>>()?,
            grid: sides("grid")?,
            block: sides("block")?,
            cluster: sides("cluster")?,
            shared_bytes: get("shared_bytes").map(Item::expression).transpose()?,
        })
    }

    fn entry(&self, item: Item) -> Result<String> {
        let text = item.string()?.trim();
        let is_made_of = |signs: &str| {
            !text.is_empty() && text.chars().all(|c| is_name_part(c) || signs.contains(c))
        };
        let (is_valid, help) = match self.language {
            Language::C | Language::Wgsl | Language::Python => {
                (is_name(text), "give the name alone")
            }
            library if library.is_library() => {
                (is_made_of(".$"), "give the symbol, as `nm -D` lists it")
            }
            _ => (
                is_made_of(" :<>,()+-*/%.$"),
                "give the name alone, with its namespace and template arguments if it has any",
            ),
        };
        let refusal = || item.refuse(format!("`{text}` is not the name of a function"), help);
        is_valid.then(|| text.to_owned()).ok_or_else(refusal)
    }

    fn parameter(&self, item: Item) -> Result<Parameter> {
        if item.is_list() {
            return self.structure(item);
        }
        let value = item.value()?;
        match (&value, value.to_string().split_once(':')) {
            (Value::Word(word), _) if word == "stream" && self.is_host_launched => {
                Ok(Parameter::Stream)
            }
            (Value::Word(_), Some((kind, text))) => {
                let kind = ScalarType::named(kind.trim()).map_err(|error| item.blame(error))?;
                Ok(Parameter::Typed(kind, Expression::parse(text, &item.place())?))
            }
            _ => item.expression().map(Parameter::Plain),
        }
    }

    /// An inner list stands for a structure or an array inside it, whose fields lie in line with the rest.
    fn structure(&self, item: Item) -> Result<Parameter> {
        if item.list().is_empty() {
            return Err(item.refuse("this structure has no fields", "list them in order"));
        }
        if self.language == Language::Python {
            return Err(
                item.refuse("a Python function takes no structure", "pass each value apart")
            );
        }
        let mut fields = Vec::new();
        for member in item.list() {
            match self.parameter(member)? {
                Parameter::Group(inner) => fields.extend(inner),
                field => fields.push(field),
            }
        }
        Ok(Parameter::Group(fields))
    }
}
