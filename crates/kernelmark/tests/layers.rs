//! The layers of docs/architecture.md, held by reading the source.

use std::fs;
use std::path::{Path, PathBuf};

use kernelmark::backends::BACKENDS;
use regex_lite::Regex;

/// From the bottom up. A module may use its own row and the rows below it.
const LAYERS: [&[&str]; 9] = [
    &["platform", "closure"],
    &["files"],
    &["backends"],
    &["measure"],
    &["worker"],
    &["session"],
    &["tools"],
    &["present"],
    &["api", "bench", "front", "wgpu_31", "lib"],
];

/// Places outside `backends` that hold a backend's name, with what it means there.
const NOT_A_BACKEND: [(&str, &str); 4] = [
    ("kernelmark/src/files/language.rs", "a file's extension"),
    ("kernelmark/src/session/fitness.rs", "a controller of control groups"),
    ("kernelmark-cli/src/report/google.rs", "a field of the export"),
    ("kernelmark-cli/src/report/spreadsheet.rs", "a column of the export"),
];

/// One source file, without its comments and its tests.
struct Source {
    /// From the `crates` folder.
    path: String,
    code: String,
}

impl Source {
    fn new(path: &str, text: &str) -> Self {
        let text = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
        let lines = text.lines().map(|line| line.split("//").next().unwrap());
        Self { path: path.to_owned(), code: lines.collect::<Vec<_>>().join("\n") }
    }

    /// The folders and file below the library's `src`, if it is in the library.
    fn modules(&self) -> Vec<&str> {
        let inside = self.path.strip_prefix("kernelmark/src/").unwrap_or_default();
        inside
            .trim_end_matches(".rs")
            .split('/')
            .filter(|part| !["", "mod"].contains(part))
            .collect()
    }

    /// Each path in the code that starts from `crate` or `super`, spelt from the crate's root.
    fn imports(&self) -> Vec<Vec<&str>> {
        let path =
            Regex::new(r"\b(crate|super)((?:::super)*)((?:::\w+)*)(?:::\{([^;]*)\})?").unwrap();
        let mut imports = Vec::new();
        for found in path.captures_iter(&self.code) {
            let part = |number| found.get(number).map_or("", |part| part.as_str());
            let mut whole = if part(1) == "super" { self.modules() } else { Vec::new() };
            whole.truncate(whole.len().saturating_sub(1 + part(2).matches("super").count()));
            whole.extend(part(3).split("::").skip(1));
            let members = part(4).split(',').filter_map(|item| item.trim().split("::").next());
            let members: Vec<&str> = members.filter(|member| !member.is_empty()).collect();
            imports.extend(members.iter().map(|member| [&whole[..], &[*member]].concat()));
            imports.extend((members.is_empty() && !part(3).is_empty()).then_some(whole));
        }
        imports
    }

    fn complaints(&self) -> Vec<String> {
        let (modules, mut complaints) = (self.modules(), Vec::new());
        let row = |module: &str| LAYERS.iter().position(|layer| layer.contains(&module));
        let is_backend = |name: &&str| BACKENDS.iter().any(|backend| backend.name == *name);
        let own = modules.first().copied().unwrap_or_default();
        if !own.is_empty() && row(own).is_none() {
            complaints.push(format!("`{own}` is in no layer"));
        }
        for import in self.imports().iter().filter(|_| !own.is_empty()) {
            // What the crate's root re-exports counts as the top layer.
            if row(import[0]).unwrap_or(LAYERS.len() - 1) > row(own).unwrap_or(0) {
                complaints.push(format!("`{}` is above `{own}`", import.join("::")));
            }
            let is_table = modules == ["backends"];
            // The public items of the backends have to be re-exported from somewhere.
            let may_name = is_table || ["lib", "wgpu_31"].contains(&own);
            let backend = import.get(1).filter(|name| import[0] == "backends" && is_backend(name));
            if backend.is_some() && !may_name && modules.get(1) != backend {
                complaints.push(format!("it names the backend in `{}`", import.join("::")));
            }
        }
        if own != "backends" && NOT_A_BACKEND.iter().all(|excused| excused.0 != self.path) {
            let code = Regex::new(r#"feature = "[\w-]+""#).unwrap().replace_all(&self.code, "");
            let named = BACKENDS.iter().filter(|it| code.contains(&format!("\"{}\"", it.name)));
            complaints
                .extend(named.map(|backend| format!("it names the backend {}", backend.name)));
        }
        let pipeline =
            Regex::new(r"\bRig::new\b|\bsampler::(measure|compare|check|race)\b").unwrap();
        if !["measure", "closure"].contains(&own) && !self.path.starts_with("kernelmark-core") {
            let found = pipeline.find_iter(&self.code);
            complaints.extend(found.map(|it| format!("`{}` belongs to `measure`", it.as_str())));
        }
        let prints = Regex::new(r"\bprintln!|\bTerminal\b").unwrap();
        if !own.is_empty() && row(own) < row("present") && prints.is_match(&self.code) {
            complaints.push("it prints".to_owned());
        }
        complaints
    }
}

fn files_below(folder: PathBuf) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    entries.flat_map(|path| if path.is_dir() { files_below(path) } else { vec![path] }).collect()
}

#[test]
fn every_file_keeps_to_its_layer() {
    let crates = Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap();
    let (mut complaints, mut read) = (Vec::new(), 0);
    for name in ["kernelmark", "kernelmark-core", "kernelmark-cli"] {
        for file in files_below(crates.join(name).join("src")) {
            let path = file.strip_prefix(crates).unwrap().to_str().unwrap().replace('\\', "/");
            let is_test =
                ["/tests/", "/tests.rs", "/toy.rs"].iter().any(|part| path.contains(part));
            if path.ends_with(".rs") && !is_test {
                let found = Source::new(&path, &fs::read_to_string(&file).unwrap()).complaints();
                complaints.extend(found.iter().map(|complaint| format!("{path}: {complaint}")));
                read += 1;
            }
        }
    }
    assert!(read > 200, "only {read} files were found");
    assert!(complaints.is_empty(), "{}", complaints.join("\n"));
}

#[test]
fn each_kind_of_breach_is_seen() {
    for (path, code, complaint) in [
        ("files/mod.rs", "use crate::backends::DeviceChoice;", "is above `files`"),
        ("measure/task.rs", "use crate::{closure, session::Job};", "`session` is above"),
        ("worker/server.rs", "super::super::tools::peak()", "is above `worker`"),
        ("backends/cpu/mod.rs", "use crate::run_kernel;", "is above `backends`"),
        ("backends/wgpu/mod.rs", "use super::cuda::Monitor;", "names the backend"),
        ("session/run.rs", "crate::backends::cpu::peers()", "names the backend"),
        ("present/table.rs", "device == \"cuda\"", "names the backend cuda"),
        ("tools/peak.rs", "sampler::measure(arm)", "belongs to `measure`"),
        ("session/run.rs", "println!()", "it prints"),
        ("misc.rs", "", "is in no layer"),
    ] {
        let found = Source::new(&format!("kernelmark/src/{path}"), code).complaints();
        assert!(found.iter().any(|it| it.contains(complaint)), "{path}: {code}: {found:?}");
    }
}
