//! The files that a C build depends on, besides its own source.

use std::env::consts::DLL_EXTENSION;
use std::fs;
use std::path::{Path, PathBuf};

use kernelmark_core::random::fingerprint;

/// Makes the linker name each file that it reads. Given twice, GNU ld names an archive's members
/// too, and those of a thin archive are files of their own.
pub const TRACE: &str = "-Wl,-t,-t";

/// Whether these flags can lead the linker to a file that none of them names outright.
pub fn reach_the_linker(flags: &[String]) -> bool {
    let starts = ["-l", "-L", "-Wl,", "-Xlinker", "-framework", "-T", "@"];
    flags
        .iter()
        .filter(|flag| *flag != "-lm")
        .any(|flag| starts.iter().any(|start| flag.starts_with(start)) || flag.ends_with(".a"))
}

/// Whether these flags name other sources to compile.
pub fn name_sources(flags: &[String]) -> bool {
    let endings = [".c", ".cc", ".cpp", ".cxx", ".S"];
    flags.iter().any(|flag| endings.iter().any(|ending| flag.ends_with(ending)))
}

/// The files in rules for `make`.
pub fn in_rules(rules: &str) -> Vec<String> {
    let words =
        rules.replace("\\\n", " ").replace("\\ ", "\0").replace("\\#", "#").replace("$$", "$");
    let files = words.split_whitespace().filter(|word| !word.ends_with(':'));
    files.map(|word| word.replace('\0', " ")).collect()
}

/// The files in a linker's trace. Linkers write a member of an archive as `archive(member)` or as
/// `(archive)member`, and mold starts each line with `trace: `.
pub fn in_trace(trace: &str, folder: &Path) -> Vec<String> {
    let lines = trace.lines().map(|line| line.strip_prefix("trace: ").unwrap_or(line));
    let pieces = lines.flat_map(|line| {
        let archive = line.rsplit_once('(').map(|halves| halves.0);
        line.split(['(', ')']).chain([line]).chain(archive)
    });
    pieces.filter(|name| folder.join(name).is_file()).map(str::to_owned).collect()
}

/// Every file that a `-l` among the flags could stand for, whether or not it exists. One that
/// appears later may take the place of the one that the linker read. `search_dirs` is what the
/// compiler prints for `-print-search-dirs`.
pub fn library_candidates(flags: &[String], search_dirs: &str) -> Vec<String> {
    let words: Vec<&str> = flags
        .iter()
        .flat_map(|flag| {
            flag.strip_prefix("-Wl,").map_or(vec![&**flag], |rest| rest.split(',').collect())
        })
        .filter(|word| *word != "-Xlinker")
        .collect();
    let values = |option: &'static str| {
        words
            .iter()
            .enumerate()
            .filter_map(|(index, word)| match word.strip_prefix(option)? {
                "" => words.get(index + 1).copied(),
                joined => Some(joined),
            })
            .collect::<Vec<_>>()
    };
    let defaults = search_dirs.lines().find_map(|line| line.strip_prefix("libraries: ="));
    let mut folders: Vec<PathBuf> = values("-L").into_iter().map(PathBuf::from).collect();
    folders.extend(std::env::var_os("LIBRARY_PATH").iter().flat_map(std::env::split_paths));
    folders.extend(defaults.iter().flat_map(std::env::split_paths));
    // The linker searches this one on its own.
    folders.push("/usr/local/lib".into());
    let names = values("-l").into_iter().flat_map(|name| match name.strip_prefix(':') {
        Some(exact) => vec![exact.to_owned()],
        None => vec![format!("lib{name}.a"), format!("lib{name}.{DLL_EXTENSION}")],
    });
    names
        .flat_map(|name| folders.iter().map(move |folder| folder.join(&name).display().to_string()))
        .collect()
}

/// A value that changes when the file does, or when it comes or goes.
pub fn stamp(path: &Path) -> [u8; 8] {
    /// Reading a library such as OpenBLAS would take longer than most builds.
    const LARGEST_READ: u64 = 1 << 20;
    let bytes = match path.metadata() {
        Ok(file) if file.len() > LARGEST_READ => {
            let (place, written) = (path.canonicalize().ok(), file.modified().ok());
            // Unlike the time of writing, this is not carried over by a copy.
            #[cfg(unix)]
            let written = {
                use std::os::unix::fs::MetadataExt;
                (written, file.ctime(), file.ctime_nsec())
            };
            Ok(format!("{place:?} {} {written:?}", file.len()).into_bytes())
        }
        _ => fs::read(path),
    };
    bytes.map_or([0; 8], |bytes| fingerprint(&bytes).to_le_bytes())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[cfg(unix)]
    #[test]
    fn a_library_is_looked_for_however_the_flags_spell_it() {
        let flags = ["-L", "one", "-Wl,-Ltwo,-l,a", "-Xlinker", "-l", "-Xlinker", "b", "-l:c.a"];
        let found = library_candidates(&flags.map(str::to_owned), "libraries: =/three:/four\n");
        for file in ["one/liba.a", "two/libb.a", "/four/c.a", &format!("one/libb.{DLL_EXTENSION}")]
        {
            assert!(found.iter().any(|candidate| candidate == file), "no {file} in {found:?}");
        }
    }

    #[test]
    fn each_linkers_trace_gives_the_archive() {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR"));
        for line in ["Cargo.toml", "(Cargo.toml)a.o", "Cargo.toml(a.o)", "trace: Cargo.toml(a.o)"] {
            assert_eq!(in_trace(line, folder)[0], "Cargo.toml", "{line}");
        }
    }
}
