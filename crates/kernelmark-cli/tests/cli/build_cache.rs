//! A C build is reused only while it is sound and all that it was made of is unchanged.

use std::env::consts::DLL_EXTENSION;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::process::Command;

use crate::Folder;

const RIGHT: (&str, i32) = ("a * b", 0);
const WRONG: (&str, i32) = ("a + b", 3);

/// A saxpy whose multiplication is a function that `flags` must supply.
fn linking(flags: &str) -> Folder {
    let kernel = format!(
        "// [kernelmark]
// pattern = 'saxpy'
// entry = 'saxpy'
// args = ['x', 'out', 'n', 'f32:alpha']
// flags = [{flags}]
float product(float a, float b);
void saxpy(const float *x, float *out, int n, float alpha) {{
    while (n--) out[n] += product(alpha, x[n]);
}}"
    );
    let folder = Folder::new().with("k.c", &kernel);
    ["first", "second"].iter().for_each(|name| fs::create_dir(folder.path(name)).unwrap());
    folder
}

/// Compiles `product` with this body as `product.o`, and then runs a shell command.
fn make(folder: &Folder, body: &str, then: &str) {
    let source = format!("float product(float a, float b) {{ return {body}; }}");
    fs::write(folder.path("product.c"), source).unwrap();
    let script = format!("cc -fPIC -c product.c && {then}");
    let output = Command::new("sh").args(["-c", &script]).current_dir(folder.path("")).output();
    assert!(output.as_ref().unwrap().status.success(), "{output:?}");
}

#[track_caller]
fn assert_check_gives(folder: &Folder, code: i32) {
    let mut command = folder.command("check k.c saxpy:n=100");
    command.env("KERNELMARK_CACHE", folder.path("cache"));
    command.env("LIBRARY_PATH", folder.path("second"));
    command.env("LD_LIBRARY_PATH", folder.path("second"));
    let output = command.output().unwrap();
    assert_eq!(output.status.code(), Some(code), "{output:?}");
}

fn entries(folder: &Folder) -> Vec<PathBuf> {
    let entries = folder.path("cache/builds").read_dir().unwrap();
    let mut paths: Vec<PathBuf> = entries.map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    paths
}

#[test]
fn a_changed_library_is_seen_however_it_is_found() {
    let archive = "ar rcs first/libproduct.a product.o";
    let mut ways = vec![
        ("'-Lfirst', '-lproduct'", archive),
        ("'-Wl,first/libproduct.a'", archive),
        ("'-l', 'product'", "ar rcs second/libproduct.a product.o"),
    ];
    if cfg!(target_os = "linux") {
        ways.push(("'-lproduct'", "cc -shared product.o -o second/libproduct.so"));
        // A thin archive only names its members, so it stays the same while they change.
        let thin = "test -e first/libproduct.a || ar rcsT first/libproduct.a product.o";
        ways.push(("'-Lfirst', '-l:libproduct.a'", thin));
    }
    for (flags, command) in ways {
        let folder = linking(flags);
        for (body, code) in [RIGHT, WRONG] {
            make(&folder, body, command);
            assert_check_gives(&folder, code);
        }
    }
}

#[test]
fn a_build_is_reused_until_a_library_appears_earlier_in_the_search() {
    let folder = linking("'-Lfirst', '-lproduct'");
    make(&folder, RIGHT.0, "ar rcs second/libproduct.a product.o");
    let inodes = || {
        assert_check_gives(&folder, RIGHT.1);
        entries(&folder).iter().map(|path| path.metadata().unwrap().ino()).collect::<Vec<_>>()
    };
    assert_eq!(inodes(), inodes());
    make(&folder, WRONG.0, "ar rcs first/libproduct.a product.o");
    assert_check_gives(&folder, WRONG.1);
}

#[test]
fn a_header_of_any_further_source_is_seen_to_change() {
    let mut folder = linking("'one.c', 'two.c'")
        .with("one.c", "#include \"body.h\"\nfloat product(float a, float b) { return BODY; }")
        .with("two.c", "int unused;");
    for (body, code) in [RIGHT, WRONG] {
        folder = folder.with("body.h", &format!("#define BODY {body}"));
        assert_check_gives(&folder, code);
    }
}

#[test]
fn a_damaged_entry_is_made_again() {
    let folder = linking("'product.o'");
    make(&folder, RIGHT.0, "true");
    assert_check_gives(&folder, 0);
    let paths = entries(&folder);
    assert!(paths.iter().any(|path| path.extension().unwrap() == DLL_EXTENSION));
    for path in paths {
        let whole = fs::read(&path).unwrap();
        let mut flipped = whole.clone();
        flipped[whole.len() / 2] ^= 1;
        for damaged in [&[][..], &whole[..whole.len() / 2], &flipped] {
            fs::write(&path, damaged).unwrap();
            assert_check_gives(&folder, 0);
            assert!(fs::read(&path).unwrap() != damaged, "{path:?}");
        }
    }
}
