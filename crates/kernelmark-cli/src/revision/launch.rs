//! Starting a bench binary as `cargo bench` would: in its package's folder, and with the
//! environment that "Environment Variables" in the Cargo Book describes.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::{env, fs};

use kernelmark::tools::builds::is_bench_binary;
use kernelmark::worker::WorkerCommand;
use kernelmark::{Error, Result};

use super::cargo::{self, Cargo, ScriptOutput};
use super::output_of;
use super::project::{Package, Target};

const LIBRARY_PATH: &str = match (cfg!(windows), cfg!(target_os = "macos")) {
    (true, _) => "PATH",
    (_, true) => "DYLD_FALLBACK_LIBRARY_PATH",
    _ => "LD_LIBRARY_PATH",
};

/// A bench that the user has built. Its package is looked for in the project that the binary lies
/// in, and then in the current one. With neither, it runs here, in this program's environment.
pub fn ready_bench(path: &Path) -> Result<WorkerCommand> {
    if !is_bench_binary(path)? {
        return Err(Error::invalid(format!("{} is not a kernelmark bench", path.display()))
            .with_help("`cargo bench --no-run` prints the path of each bench, whose `main` must call `Bench::run`"));
    }
    // A bare name would be looked for on PATH.
    let path = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
    let here = env::current_dir().unwrap_or_default();
    // Cargo calls the binary of the bench `my-name` something like `my_name-0123456789abcdef`.
    let stem = path.file_stem().unwrap_or_default().to_string_lossy();
    let name = stem.rsplit_once('-').map_or(&*stem, |(name, _)| name);
    let around = path.ancestors().find(|folder| folder.join("Cargo.toml").exists());
    // Cargo's configuration depends on where it is run, which for this project is here.
    let elsewhere = around.filter(|folder| !here.starts_with(folder));
    let found = elsewhere.into_iter().chain([here.as_path()]).find_map(|folder| {
        let cargo = Cargo::new(folder, None).ok()?;
        let project = cargo.project().ok()?;
        let defaults = project.selected(&[]);
        let all = || defaults.iter().copied().chain(&project.packages);
        let benches = |package: &Package| -> Vec<String> {
            let benches = package.targets.iter().filter(|target| target.is("bench"));
            benches.map(|bench| bench.name.replace('-', "_")).collect()
        };
        // A binary that was renamed can only belong to the one package that has benches.
        let only = || {
            let mut owners = defaults.iter().filter(|package| !benches(package).is_empty());
            owners.next().copied().filter(|_| owners.next().is_none())
        };
        let named = all().find(|package| benches(package).iter().any(|own| own == name));
        let package = named.or_else(only)?;
        Some(command(&cargo, Some(package), &path, &saved_scripts(&path, package)))
    });
    Ok(found.unwrap_or_else(|| WorkerCommand::bench(path, None)))
}

/// The folder such as `target/release`, if the binary is still where Cargo put it.
fn profile_folder(executable: &Path) -> Option<&Path> {
    executable.parent().filter(|folder| folder.ends_with("deps"))?.parent()
}

/// What the build scripts printed, which Cargo keeps in `build/PACKAGE-HASH/output`. The folder may
/// hold several runs of one script, and the latest is taken.
fn saved_scripts(executable: &Path, own: &Package) -> Vec<ScriptOutput> {
    let runs = profile_folder(executable).and_then(|folder| folder.join("build").read_dir().ok());
    let mut runs: Vec<PathBuf> = runs.into_iter().flatten().flatten().map(|it| it.path()).collect();
    runs.sort_by_cached_key(|run| run.join("output").metadata().and_then(|it| it.modified()).ok());
    let read = |run: &PathBuf| {
        let (name, _) = run.file_name()?.to_str()?.rsplit_once('-')?;
        let text = fs::read_to_string(run.join("output")).ok()?;
        let values = |key: &'static str| {
            let orders = text.lines().filter_map(|line| line.strip_prefix("cargo:"));
            orders.filter_map(move |order| order.trim_start_matches(':').strip_prefix(key))
        };
        let variables = values("rustc-env=").filter_map(|pair| pair.split_once('='));
        let output = ScriptOutput {
            package_id: if name == own.name { own.id.clone() } else { String::new() },
            linked_paths: values("rustc-link-search=").map(str::to_owned).collect(),
            env: variables.map(|(name, value)| (name.to_owned(), value.to_owned())).collect(),
            out_dir: run.join("out"),
        };
        Some((name.to_owned(), output))
    };
    runs.iter().filter_map(read).collect::<BTreeMap<_, _>>().into_values().collect()
}

pub(super) fn command(
    cargo: &Cargo,
    package: Option<&Package>,
    executable: &Path,
    scripts: &[ScriptOutput],
) -> WorkerCommand {
    let folder = package.and_then(|package| package.manifest_path.parent());
    // A later value replaces an earlier one, and Cargo's own variables replace those of `[env]`.
    let mut variables: Vec<(String, OsString)> = (cargo.config.env.iter())
        .filter(|(name, setting)| setting.force || env::var_os(name).is_none())
        .map(|(name, setting)| (name.clone(), setting.value.clone()))
        .collect();
    variables.push(("CARGO".to_owned(), cargo::program()));
    variables.extend(library_path(cargo, executable, scripts).map(|it| (LIBRARY_PATH.into(), it)));
    if let Some(package) = package {
        for script in scripts.iter().filter(|script| script.package_id == package.id) {
            variables.push(("OUT_DIR".to_owned(), script.out_dir.clone().into()));
            variables.extend(script.env.iter().map(|(name, value)| (name.clone(), value.into())));
        }
        variables.extend(package_variables(package, executable));
    }
    WorkerCommand { variables, ..WorkerCommand::bench(executable.into(), folder.map(Into::into)) }
}

fn package_variables(package: &Package, executable: &Path) -> Vec<(String, OsString)> {
    let release = package.version.split('+').next().unwrap_or_default();
    let (numbers, pre) = release.split_once('-').unwrap_or((release, ""));
    let authors = package.authors.join(":");
    let details = [
        "description",
        "homepage",
        "repository",
        "license",
        "license_file",
        "rust_version",
        "readme",
    ];
    let detail = |key| package.details.get(key).and_then(|value| value.as_str()).unwrap_or("");
    let keys = [("name", &*package.name), ("version", &package.version), ("authors", &authors)]
        .into_iter()
        .chain(
            ["version_major", "version_minor", "version_patch"].into_iter().zip(numbers.split('.')),
        )
        .chain([("version_pre", pre)])
        .chain(details.map(|key| (key, detail(key))));
    let mut variables: Vec<(String, OsString)> = keys
        .map(|(key, value)| (format!("CARGO_PKG_{}", key.to_uppercase()), value.into()))
        .collect();
    let manifest = &package.manifest_path;
    variables.push(("CARGO_MANIFEST_PATH".to_owned(), manifest.into()));
    variables.extend(manifest.parent().map(|folder| ("CARGO_MANIFEST_DIR".into(), folder.into())));
    let programs = package.targets.iter().filter(|target| target.is("bin"));
    variables.extend(programs.filter_map(|Target { name, .. }| {
        let file = profile_folder(executable)?.join(format!("{name}{}", env::consts::EXE_SUFFIX));
        Some((format!("CARGO_BIN_EXE_{name}"), file.into()))
    }));
    variables
}

/// The build scripts' libraries, the build's own and Rust's, and then those that the user had.
fn library_path(cargo: &Cargo, executable: &Path, scripts: &[ScriptOutput]) -> Option<OsString> {
    let profile = profile_folder(executable);
    // A folder may follow its kind, as in `native=/path`. Cargo leaves out those that lie elsewhere.
    let mut folders: Vec<PathBuf> = (scripts.iter().flat_map(|script| &script.linked_paths))
        .map(|linked| match linked.split_once('=') {
            Some(("native" | "crate" | "dependency" | "framework" | "all", folder)) => folder,
            _ => linked,
        })
        .map(PathBuf::from)
        .filter(|folder| profile.is_some_and(|profile| folder.starts_with(profile)))
        .collect();
    folders.sort();
    folders.extend(profile.into_iter().flat_map(|profile| [profile.into(), profile.join("deps")]));
    let mut rustc = cargo.command(cargo.config.build.rustc.clone().unwrap_or("rustc".into()));
    folders.extend(output_of(rustc.args(["--print", "target-libdir"])).ok().map(PathBuf::from));
    match env::var_os(LIBRARY_PATH).filter(|inherited| !inherited.is_empty()) {
        Some(inherited) => folders.extend(env::split_paths(&inherited)),
        // Setting the variable takes the place of these defaults.
        None if cfg!(target_os = "macos") => {
            folders.extend(env::home_dir().map(|home| home.join("lib")));
            folders.extend(["/usr/local/lib", "/usr/lib"].map(PathBuf::from));
        }
        None => {}
    }
    env::join_paths(folders).ok()
}
