//! Running `$CC`, with no shell.

use std::env::consts::DLL_EXTENSION;
use std::ffi::OsString;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use kernelmark_core::{Error, Result};

use super::caller;
use crate::files::{Cache, Recipe, cannot_write, excerpt};

/// Functions are aligned because their placement alone moves a time by over 1%.
const OPTIMISING: [&str; 3] = ["-O3", "-march=native", "-falign-functions=64"];
/// With hidden names, a kernel's calls to its own helpers are direct, as they are in a program.
const LINKING: &[&str] =
    if cfg!(windows) { &["-shared"] } else { &["-shared", "-fPIC", "-fvisibility=hidden"] };

pub struct Built {
    pub library: PathBuf,
    /// The compiler and its flags.
    pub description: String,
}

pub fn build(cache: &Cache, recipe: &Recipe) -> Result<Built> {
    let (source, flags) = (recipe.file.source(), recipe.file.flags());
    let text = source.with_macros(recipe.tunables)? + &caller::text(recipe);
    let draft = cache.draft();
    fs::write(&draft.0, &text).map_err(|error| cannot_write(&draft.0, &error))?;
    let words = compiler_words();
    // From standard input, in the source's folder: no name can then be mistaken for a flag.
    let run = |last: &[&std::ffi::OsStr]| -> Result<Output> {
        let mut command = Command::new(&words[0]);
        command
            .args(&words[1..])
            .args(OPTIMISING)
            .args(LINKING)
            .args(["-x", "c", "-", "-x", "none"]);
        command.args(flags).args(last).current_dir(&source.folder).env("LC_ALL", "C");
        let output = File::open(&draft.0).and_then(|input| command.stdin(input).output());
        output.map_err(|error| {
            Error::failed(format!("cannot run the C compiler `{}`: {error}", words[0].display()))
                .with_help("install GCC or Clang, or name one in CC")
        })
    };
    // What the preprocessor makes holds every include, and with -v it names the compiler's version
    // and all that -march=native stands for.
    let expanded = run(&["-E", "-P", "-v"].map(AsRef::as_ref))?;
    let identity = String::from_utf8_lossy(&expanded.stderr);
    // Debugging information names the lines, which the preprocessor's output has lost.
    let lines = if flags.iter().any(|flag| flag.starts_with("-g")) { &text[..] } else { "" };
    let ingredients = [
        &expanded.stdout,
        &expanded.stderr,
        lines.as_bytes(),
        &flags.join("\0").into_bytes(),
        &[expanded.status.success().into()],
    ];
    let library = cache.get(&ingredients, DLL_EXTENSION, |path| {
        let binding = if cfg!(target_os = "linux") { "-Wl,-z,now" } else { "-lm" };
        let built = run(&["-lm".as_ref(), binding.as_ref(), "-o".as_ref(), path.as_os_str()])?;
        judge(&built, recipe)
    })?;
    let version = identity
        .lines()
        .find_map(|line| line.split_once(" version "))
        .and_then(|(name, rest)| Some(format!("{name} {}", rest.split(' ').next()?)));
    let words = [version.unwrap_or_else(|| "cc".to_owned())].into_iter();
    let words = words
        .chain(OPTIMISING[..2].iter().map(|flag| (*flag).to_owned()))
        .chain(flags.iter().cloned());
    Ok(Built { library, description: words.collect::<Vec<_>>().join(" ") })
}

/// `CC` may hold arguments too, as in `ccache clang`.
fn compiler_words() -> Vec<OsString> {
    let whole = std::env::var_os("CC").unwrap_or_default();
    let mut words: Vec<OsString> = match Path::new(&whole).is_file() {
        true => vec![whole],
        false => whole.to_string_lossy().split_whitespace().map(OsString::from).collect(),
    };
    match words.first_mut() {
        // The compiler runs in another folder.
        Some(first) if Path::new(first).components().count() > 1 => {
            *first = std::path::absolute(&*first).map_or(first.clone(), PathBuf::into_os_string);
        }
        Some(_) => {}
        None => words.push("cc".into()),
    }
    words
}

fn judge(built: &Output, recipe: &Recipe) -> Result<()> {
    let log = String::from_utf8_lossy(&built.stderr);
    let own: Vec<&str> = log.lines().take_while(|line| !line.starts_with("kernelmark-")).collect();
    let is_at_fault = !built.status.success() && own.iter().any(|line| line.contains("error"));
    match caller::complaint(&log, recipe).filter(|_| !is_at_fault) {
        Some(error) => Err(error),
        None if built.status.success() => Ok(()),
        None => {
            let log = if is_at_fault { own.join("\n") } else { log.into_owned() };
            Err(Error::failed(format!(
                "{} does not compile{}",
                recipe.file.source().name,
                excerpt(&log)
            )))
        }
    }
}
