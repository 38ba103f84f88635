//! Running `$CC` or `$CXX`, with no shell.

use std::env::consts::DLL_EXTENSION;
use std::ffi::OsString;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::sync::OnceLock;

use kernelmark_core::{Error, Result};

use super::{Built, c_caller, dependencies};
use crate::files::cpp::Wrapping;
use crate::files::{Cache, Language, Recipe, does_not_compile};

/// Functions are aligned because their placement alone moves a time by over 1%.
const OPTIMISING: [&str; 3] = ["-O3", "-march=native", "-falign-functions=64"];
/// With hidden names, a kernel's calls to its own helpers are direct, as they are in a program.
/// On Linux a missing function is found on loading, as it is elsewhere on linking.
const LINKING: &[&str] = match (cfg!(windows), cfg!(target_os = "linux")) {
    (true, _) => &["-shared"],
    (_, true) => &["-shared", "-fPIC", "-fvisibility=hidden", "-Wl,-z,now"],
    _ => &["-shared", "-fPIC", "-fvisibility=hidden"],
};

/// Each function goes unless the entry needs it, so what a `main` beside it calls need not be linked.
const TRIMMING: &[&str] = if cfg!(target_os = "linux") {
    &["-ffunction-sections", "-fdata-sections", "-Wl,--gc-sections"]
} else {
    &[]
};

struct Compiler {
    /// As `-x` spells it.
    language: &'static str,
    /// The variable that may name it, and its name otherwise.
    variable: &'static str,
    usual: &'static str,
    /// They come before the user's flags, which may override them.
    flags: &'static [&'static str],
    /// All that it says of itself with `-v`: its version, and what `-march=native` stands for.
    identity: OnceLock<Result<String>>,
}

static C: Compiler =
    Compiler { language: "c", variable: "CC", usual: "cc", flags: &[], identity: OnceLock::new() };
static CPP: Compiler = Compiler {
    language: "c++",
    variable: "CXX",
    usual: "c++",
    flags: &["-std=gnu++17"],
    identity: OnceLock::new(),
};

impl Compiler {
    fn command(&self) -> Command {
        let words = compiler_words(self);
        let mut command = Command::new(&words[0]);
        command.args(&words[1..]).args(OPTIMISING).args(self.flags).env("LC_ALL", "C");
        command
    }

    fn identity(&self) -> Result<String> {
        let ask = || {
            let output = run(self
                .command()
                .args(["-v", "-E", "-x", self.language, "-"])
                .stdin(Stdio::null()))?;
            // Clang names the folder that it was run in.
            let here = std::env::current_dir().unwrap_or_default();
            Ok(String::from_utf8_lossy(&output.stderr)
                .replace(&format!("dir={}", here.display()), ""))
        };
        self.identity.get_or_init(ask).clone()
    }
}

/// What to compile, and how to read the compiler's verdict on it.
struct Unit {
    compiler: &'static Compiler,
    text: String,
    wrapping: Option<Wrapping>,
}

impl Unit {
    fn new(recipe: &Recipe) -> Result<Self> {
        let source = || recipe.file.source().with_macros(&recipe.macros);
        let in_c = |text| Self { compiler: &C, text, wrapping: None };
        Ok(match recipe.file.language() {
            Language::C => in_c(source()? + &c_caller::of_source(recipe)?),
            Language::Cpp => {
                let wrapping = Wrapping::of_host_functions(recipe);
                Self { compiler: &CPP, text: wrapping.around(&source()?), wrapping: Some(wrapping) }
            }
            _ => in_c(c_caller::of_library(recipe)),
        })
    }
}

fn run(command: &mut Command) -> Result<Output> {
    command.output().map_err(|error| {
        Error::failed(format!("cannot run the compiler `{}`", command.get_program().display()))
            .because(error)
            .with_help("install GCC or Clang, or name one in CC, and for C++ in CXX")
    })
}

/// A build is kept under all that is known beforehand, and the state of each file that the compiler
/// and the linker then said they had read. Finding it again takes no process.
pub fn build(cache: &Cache, recipe: &Recipe) -> Result<Built> {
    let (source, flags, unit) = (recipe.file.source(), recipe.file.flags(), Unit::new(recipe)?);
    let (text, identity) = (&unit.text, unit.compiler.identity()?);
    let stamp = |name: &str| dependencies::stamp(&source.folder.join(name));
    // A flag may name another source, or an archive.
    let named: Vec<u8> =
        flags.iter().flat_map(|flag| [flag.as_bytes(), &stamp(flag)].concat()).collect();
    let environment = [unit.compiler.variable, "LIBRARY_PATH", "LD_RUN_PATH"];
    let environment = format!("{:?}", environment.map(std::env::var_os));
    let includes = source.includes.iter().map(|include| include.1.as_bytes());
    let known = [text.as_bytes(), identity.as_bytes(), &named, environment.as_bytes()];
    let known: Vec<&[u8]> = known.into_iter().chain(includes).collect();
    let state = |list: &str| -> Vec<u8> {
        list.lines().flat_map(|name| [name.as_bytes(), &stamp(name)].concat()).collect()
    };
    let found = cache.find(&known, "dependencies").and_then(|list| {
        let state = state(&fs::read_to_string(list).ok()?);
        cache.find(&[&known[..], &[&state]].concat(), DLL_EXTENSION)
    });
    let make = || {
        let [library, listed] = [(); 2].map(|()| cache.draft());
        let list = compile(cache, recipe, &unit, &library.0)?.join("\n");
        // Without the list, the next run only has to build again.
        _ = listed
            .write(list.as_bytes())
            .and_then(|()| cache.keep(&listed, &known, "dependencies"));
        cache.keep(&library, &[&known[..], &[&state(&list)]].concat(), DLL_EXTENSION)
    };
    let library = found.map_or_else(make, Ok)?;
    let version = identity.lines().find_map(|line| line.split_once(" version "));
    let version =
        version.and_then(|(name, rest)| Some(format!("{name} {}", rest.split(' ').next()?)));
    let words =
        [version.as_deref().unwrap_or("cc")].into_iter().chain(OPTIMISING[..2].iter().copied());
    let description = match recipe.file.language().is_library() {
        true => format!("ready library {}", source.name),
        false => words.chain(flags.iter().map(String::as_str)).collect::<Vec<_>>().join(" "),
    };
    Ok(Built::new(library, description, recipe))
}

/// Builds the unit as `library`, and returns the files that the result depends on.
fn compile(cache: &Cache, recipe: &Recipe, unit: &Unit, library: &Path) -> Result<Vec<String>> {
    let (folder, flags) = (&recipe.file.source().folder, recipe.file.flags());
    let [input, rule] = [(); 2].map(|()| cache.draft());
    input.write(unit.text.as_bytes())?;
    // From standard input, in the source's folder: no name can then be mistaken for a flag.
    let command = || {
        let input = File::open(&input.0).map_err(|error| {
            Error::failed(format!("cannot read {}", input.0.display())).because(error)
        })?;
        let mut command = unit.compiler.command();
        command.args(LINKING).args(TRIMMING);
        command.args(["-pipe", "-x", unit.compiler.language, "-", "-x", "none"]).args(flags);
        // On Windows the C runtime has the maths, and Clang for MSVC would look for an m.lib.
        command.args((!cfg!(windows)).then_some("-lm"));
        command.current_dir(folder).stdin(input);
        Ok::<_, Error>(command)
    };
    let printed = |output: Output| String::from_utf8_lossy(&output.stdout).into_owned();

    let links_more = dependencies::reach_the_linker(flags);
    let mut building = command()?;
    building.args(["-MD", "-MT", "kernel", "-MF"]).arg(&rule.0).arg("-o").arg(library);
    let built = run(building.args(links_more.then_some(dependencies::TRACE)))?;
    match &unit.wrapping {
        Some(_) if built.status.success() => Ok(()),
        Some(wrapping) => Err(wrapping.explain(&String::from_utf8_lossy(&built.stderr), recipe)),
        None => judge_c(&built, recipe),
    }?;

    let mut files = dependencies::in_rules(&fs::read_to_string(&rule.0).unwrap_or_default());
    if dependencies::name_sources(flags) {
        // Each source overwrites the rule of the one before, so they are asked for apart.
        files.extend(dependencies::in_rules(&printed(run(command()?.arg("-M"))?)));
    }
    if links_more {
        files.extend(dependencies::in_trace(&printed(built), folder));
        let search_dirs = printed(run(unit.compiler.command().arg("-print-search-dirs"))?);
        files.extend(dependencies::library_candidates(flags, &search_dirs));
    }
    files.sort();
    files.dedup();
    Ok(files)
}

/// The variable may hold arguments too, as in `ccache clang`.
fn compiler_words(compiler: &Compiler) -> Vec<OsString> {
    let whole = std::env::var_os(compiler.variable).unwrap_or_default();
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
        None => words.push(compiler.usual.into()),
    }
    words
}

fn judge_c(built: &Output, recipe: &Recipe) -> Result<()> {
    let log = String::from_utf8_lossy(&built.stderr);
    let own: Vec<&str> = log.lines().take_while(|line| !line.starts_with("kernelmark-")).collect();
    let is_at_fault = !built.status.success() && own.iter().any(|line| line.contains("error"));
    match c_caller::complaint(&log, recipe).filter(|_| !is_at_fault) {
        Some(error) => Err(error),
        None if built.status.success() => Ok(()),
        None => {
            let log = if is_at_fault { own.join("\n") } else { log.into_owned() };
            Err(does_not_compile(&recipe.file.source().name, &log))
        }
    }
}
