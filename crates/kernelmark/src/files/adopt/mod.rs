//! A `.toml` for a source that knows nothing of kernelmark, guessed from its function's signature.

mod arguments;
mod c_family;
mod launch;
mod shader;
mod vocabulary;

use std::collections::HashSet;
use std::path::Path;

use kernelmark_core::patterns::{Pattern, find};
use kernelmark_core::suggest::unknown;
use kernelmark_core::{Error, Result};

use self::arguments::Parameter;
use super::{Language, Source};

/// What was read from the source, in any language.
struct Entry {
    /// With template arguments, if it needs any.
    name: String,
    /// Its parameters as the source has them.
    signature: String,
}

/// The header's lines.
#[derive(Default)]
struct Lines(String);

impl Lines {
    fn known(&mut self, key: &str, value: &str) {
        self.0 += &format!("{key} = {value}\n");
    }

    fn guessed(&mut self, key: &str, value: &str, remark: &str) {
        self.0 += &format!(
            "{key} = {value}  # guessed{}{remark}\n",
            if remark.is_empty() { "" } else { ": " }
        );
    }

    fn remark(&mut self, text: &str) {
        self.0 += &format!("# {}\n", text.replace(char::is_control, " "));
    }
}

/// A TOML string. JSON's escapes are all TOML's too.
fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

/// A TOML list of expressions.
fn list(items: &[impl AsRef<str>]) -> String {
    let item =
        |text: &str| text.parse::<i64>().map_or_else(|_| quoted(text), |whole| whole.to_string());
    format!("[{}]", items.iter().map(|it| item(it.as_ref())).collect::<Vec<_>>().join(", "))
}

/// The header for the file at `path`, which it will call `source`, and a case to try it on.
pub fn adopt(
    path: &Path,
    source: &str,
    entry: Option<&str>,
    pattern: Option<&str>,
) -> Result<(String, String)> {
    use Language::{C, Cpp, Cuda, Hip, Wgsl};
    let language = Language::of(path).filter(|it| matches!(it, C | Cpp | Cuda | Hip | Wgsl)).ok_or_else(|| {
        Error::invalid(format!("{} has no signature that kernelmark can read", path.display()))
            .with_help("give a .c, .cpp, .cu, .hip or .wgsl file; for another kind, write the .toml by hand")
    })?;
    let (text, mut own) = (Source::read(path, language, &[])?, Lines::default());
    let given = pattern.map(|name| find(name.split(':').next().unwrap_or(name))).transpose()?;
    let stem = path.file_stem().unwrap_or_default().to_string_lossy();
    let pattern_of = |entry: &str, parameters: &[Parameter]| {
        let named = || vocabulary::pattern_named(entry).or(vocabulary::pattern_named(&stem));
        let names = parameters.iter().map(|it| it.name.as_str());
        given.or_else(|| Some(vocabulary::refine(named()?, names)))
    };
    let (entry, call) = match language {
        Wgsl => shader::read(&text, entry, &pattern_of, &mut own),
        _ => c_family::read(&text, language, entry, &pattern_of, &mut own),
    }
    .map_err(|error| error.at(path.display()))?;

    let mut lines = Lines::default();
    lines.remark("Check each line that says `guessed`. `kernelmark check` tells whether the result is right.");
    lines.known("source", &quoted(source));
    let name =
        call.pattern.map_or_else(|| own_name(&entry.name), |pattern| pattern.name.to_owned());
    match (given, call.pattern) {
        (Some(_), _) => lines.known("pattern", &quoted(&name)),
        (_, Some(_)) => lines.guessed("pattern", &quoted(&name), "from its names"),
        _ => lines.guessed(
            "pattern",
            &quoted(&name),
            "no built-in pattern fits, so add a `reference` to check it against",
        ),
    }
    lines.known("entry", &quoted(&entry.name));
    lines.remark(&format!("It takes {}", entry.signature));
    call.write(&mut lines);
    Ok((lines.0 + &own.0, call.example(&name)))
}

type PatternOf<'a> = &'a dyn Fn(&str, &[Parameter]) -> Option<&'static Pattern>;

fn own_name(entry: &str) -> String {
    let plain = entry.split('<').next().unwrap_or(entry);
    plain.rsplit("::").next().unwrap_or(plain).to_owned()
}

/// The place of the wanted function among `names`, or of the only `likely` one.
fn choose(names: &[&str], wanted: Option<&str>, likely: &[usize]) -> Result<usize> {
    if names.is_empty() {
        return Err(Error::invalid("no function is defined in it")
            .with_help("name the file that holds the kernel's body"));
    }
    let Some(wanted) = wanted else {
        return <[usize; 1]>::try_from(likely).map(|[only]| only).map_err(|_| {
            let mut seen = HashSet::new();
            let likely_first = likely.iter().map(|it| names[*it]).chain(names.iter().copied());
            let shown: Vec<&str> =
                likely_first.filter(|name| seen.insert(*name)).take(40).collect();
            Error::invalid("it has several functions")
                .with_help(format!("choose one with --entry: {}", shown.join(", ")))
        });
    };
    let plain = wanted.split('<').next().unwrap_or(wanted);
    let found = names
        .iter()
        .position(|name| *name == plain)
        .or(names.iter().position(|name| own_name(name) == plain));
    found.ok_or_else(|| unknown("function", plain, names))
}
