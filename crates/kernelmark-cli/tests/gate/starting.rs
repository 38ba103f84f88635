//! A bench is started as `cargo bench` would start it.

use std::collections::BTreeMap;
use std::fs;

use crate::project::{BRIEF, Project};

/// Makes a shared library that only the library path leads to.
const BUILD_SCRIPT: &str = r#"
fn main() {
    let out = std::env::var("OUT_DIR").unwrap();
    let library = format!("{out}/libone.{}", std::env::consts::DLL_EXTENSION);
    let mut cc = std::process::Command::new("cc");
    assert!(cc.args(["-shared", "-fPIC", "one.c", "-o", &library]).status().unwrap().success());
    println!("cargo::rustc-link-search=native={out}\ncargo::rustc-link-search=/nowhere");
    println!("cargo::rustc-env=FROM_SCRIPT=yes\ncargo::rerun-if-changed=one.c");
}
"#;

/// Needs a file in its package's folder and that library, and saves its environment there.
const WORK: &str = r#"{
    #[link(name = "one")]
    unsafe extern "C" {
        safe fn one() -> u32;
    }
    let variables: String = std::env::vars().map(|(name, value)| format!("{name}={value}\n")).collect();
    std::fs::write(concat!(env!("CARGO_MANIFEST_DIR"), "/environment"), variables).unwrap();
    assert_eq!(std::env::var("PLAIN").unwrap(), "plain");
    one() * std::fs::read_to_string("data").unwrap().parse::<u32>().unwrap()
}"#;

const SETTINGS: &str = "[env]\nPLAIN = 'plain'\nRELATIVE = { value = 'data', relative = true }\n\
                        KEPT = 'config'\nFORCED = { value = 'config', force = true }";

/// The package is in `member`, and commands run at the root of its workspace.
fn needy_project() -> Project {
    let mut project = Project::new();
    project.variables.extend([("KEPT", "user".into()), ("FORCED", "user".into())]);
    project.work(WORK).write("build.rs", BUILD_SCRIPT).write("src/main.rs", "fn main() {}");
    project.write("one.c", "unsigned one(void) { return 1; }").write("data", "1");
    project.sh("mkdir ../member; mv * ../member; mv ../member .");
    project.write("Cargo.toml", "[workspace]\nmembers = ['member']\nresolver = '3'");
    project.write(".cargo/config.toml", SETTINGS).commit();
    project
}

/// What the bench last saw, less the variables of rustup, OpenSSL, the shell and the workers.
fn environment(project: &Project) -> BTreeMap<String, String> {
    let text = fs::read_to_string(project.path("member/environment")).unwrap();
    let foreign = [
        "RUST",
        "KERNELMARK_WORKER",
        "OPENBLAS",
        "GOMP",
        "KMP",
        "CARGO_HOME",
        "PATH",
        "SSL_",
        "_",
        "SHLVL",
    ];
    let pairs = text.lines().filter_map(|line| line.split_once('='));
    let pairs = pairs.filter(|(name, _)| !foreign.iter().any(|start| name.starts_with(start)));
    let mut all: BTreeMap<_, _> = pairs.map(|(name, value)| (name.into(), value.into())).collect();
    // Behind rustup, Cargo names its own binary where kernelmark names the command that it ran.
    assert!(all.remove("CARGO").is_some());
    all
}

#[test]
fn ready_builds_get_the_folder_and_the_environment_that_cargo_gives() {
    let project = needy_project();
    project.sh("cargo bench -q --bench my-bench || test -e member/environment");
    let mut by_cargo = environment(&project);
    let builds = format!(
        "bench=$(ls target/release/deps/my_bench-* | grep -v '[.]')
         kernelmark compare --builds $bench $bench {BRIEF} --fail-slower 50%"
    );
    let ending = project.run(&builds);
    ending.assert_work_grew(1.0);
    ending.assert_exits(0, "the same binary");
    for (name, value) in environment(&project) {
        // Rustup adds a folder of its own to the end of the library path.
        let expected = by_cargo.remove(&name).expect(&name);
        let is_path = name.ends_with("LIBRARY_PATH");
        assert!(
            value == expected || is_path && expected.starts_with(&value),
            "{name}={value}, not {expected}"
        );
    }
    assert_eq!(by_cargo, BTreeMap::new());
}

#[test]
fn each_revision_gets_its_own_folder_libraries_and_environment() {
    let project = needy_project();
    project.write("member/one.c", "unsigned one(void) { return 2; }").write("member/data", "2");
    project.gate("").assert_work_grew(4.0);
    let seen = environment(&project);
    let [folder, data] = ["member", "data"].map(|name| project.path(name).display().to_string());
    for (name, value) in [
        ("CARGO_MANIFEST_DIR", &*folder),
        ("RELATIVE", &data),
        ("FROM_SCRIPT", "yes"),
        ("KEPT", "user"),
        ("FORCED", "config"),
    ] {
        assert_eq!(seen[name], value, "{name}");
    }
}
