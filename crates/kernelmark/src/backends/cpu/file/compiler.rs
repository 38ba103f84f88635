//! Running `$CC`, with no shell.

use std::env::consts::DLL_EXTENSION;
use std::ffi::OsString;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::sync::LazyLock;

use kernelmark_core::random::fingerprint;
use kernelmark_core::{Error, Result};

use super::caller;
use crate::files::{Cache, Recipe, excerpt};

/// Functions are aligned because their placement alone moves a time by over 1%.
const OPTIMISING: [&str; 3] = ["-O3", "-march=native", "-falign-functions=64"];
/// With hidden names, a kernel's calls to its own helpers are direct, as they are in a program.
/// On Linux a missing function is found on loading, as it is elsewhere on linking.
const LINKING: &[&str] = match (cfg!(windows), cfg!(target_os = "linux")) {
    (true, _) => &["-shared"],
    (_, true) => &["-shared", "-fPIC", "-fvisibility=hidden", "-Wl,-z,now"],
    _ => &["-shared", "-fPIC", "-fvisibility=hidden"],
};

pub struct Built {
    pub library: PathBuf,
    /// The compiler and its flags.
    pub description: String,
}

/// All that the compiler says of itself with `-v`: its version, and what `-march=native` stands for.
static IDENTITY: LazyLock<Result<String>> = LazyLock::new(|| {
    let output = run(compiler().args(["-v", "-E", "-x", "c", "-"]).stdin(Stdio::null()))?;
    let log = String::from_utf8_lossy(&output.stderr);
    // Clang names the folder that it was run in.
    let here = std::env::current_dir().unwrap_or_default();
    Ok(log.replace(&format!("dir={}", here.display()), ""))
});

fn compiler() -> Command {
    let words = compiler_words();
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]).args(OPTIMISING).env("LC_ALL", "C");
    command
}

fn run(command: &mut Command) -> Result<Output> {
    command.output().map_err(|error| {
        Error::failed(format!(
            "cannot run the C compiler `{}`: {error}",
            command.get_program().display()
        ))
        .with_help("install GCC or Clang, or name one in CC")
    })
}

/// A build is kept under all that is known beforehand, and the contents of each header that the
/// compiler then said it had read. Finding it again takes no process.
pub fn build(cache: &Cache, recipe: &Recipe) -> Result<Built> {
    let (source, flags, identity) = (recipe.file.source(), recipe.file.flags(), IDENTITY.clone()?);
    let text = source.with_macros(recipe.tunables)? + &caller::text(recipe);
    let contents = |name: &str| {
        fs::read(source.folder.join(name)).map_or([0; 8], |bytes| fingerprint(&bytes).to_le_bytes())
    };
    // A flag may name another source, or an archive.
    let named: Vec<u8> =
        flags.iter().flat_map(|flag| [flag.as_bytes(), &contents(flag)].concat()).collect();
    let includes = source.includes.iter().map(|include| include.1.as_bytes());
    let known: Vec<&[u8]> =
        [text.as_bytes(), identity.as_bytes(), &named].into_iter().chain(includes).collect();
    let headers = |rule: &Path| {
        Some(
            prerequisites(&fs::read_to_string(rule).ok()?)
                .flat_map(|name| contents(&name))
                .collect::<Vec<u8>>(),
        )
    };
    let found = cache
        .find(&known, "d")
        .and_then(|rule| cache.find(&[&known[..], &[&headers(&rule)?]].concat(), DLL_EXTENSION));
    let compile = || {
        let [input, rule, library] = [(); 3].map(|()| cache.draft());
        input.write(text.as_bytes())?;
        let input = File::open(&input.0).map_err(|error| {
            Error::failed(format!("cannot read {}: {error}", input.0.display()))
        })?;
        // From standard input, in the source's folder: no name can then be mistaken for a flag.
        let mut command = compiler();
        command.args(LINKING).args(["-pipe", "-x", "c", "-", "-x", "none"]).args(flags).arg("-lm");
        command.args(["-MD", "-MT", "kernel", "-MF"]).arg(&rule.0).arg("-o").arg(&library.0);
        judge(&run(command.current_dir(&source.folder).stdin(input))?, recipe)?;
        let headers = headers(&rule.0).unwrap_or_default();
        // Without it, the next build is only not spared.
        _ = cache.keep(&rule, &known, "d");
        cache.keep(&library, &[&known[..], &[&headers]].concat(), DLL_EXTENSION)
    };
    let library = found.map_or_else(compile, Ok)?;
    let version = identity.lines().find_map(|line| line.split_once(" version "));
    let version =
        version.and_then(|(name, rest)| Some(format!("{name} {}", rest.split(' ').next()?)));
    let words =
        [version.as_deref().unwrap_or("cc")].into_iter().chain(OPTIMISING[..2].iter().copied());
    Ok(Built {
        library,
        description: words.chain(flags.iter().map(String::as_str)).collect::<Vec<_>>().join(" "),
    })
}

/// The files in a rule for `make`.
fn prerequisites(rule: &str) -> impl Iterator<Item = String> + use<> {
    let words =
        rule.replace("\\\n", " ").replace("\\ ", "\0").replace("\\#", "#").replace("$$", "$");
    words
        .split_whitespace()
        .skip(1)
        .map(|word| word.replace('\0', " "))
        .collect::<Vec<_>>()
        .into_iter()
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
