use std::fs;
use std::io::Write;
use std::process::{Command, Stdio};

use kernelmark_core::Result;

use super::signature::{Given, Kind, Parameter, arguments, fields_of};
use super::source::Unit;
use crate::files::{KernelFile, Recipe};

/// `header` goes on from the pattern, and `files` lie beside the kernel.
fn with_recipe<T>(
    header: &str,
    body: &str,
    files: &[(&str, &str)],
    test: impl FnOnce(&Recipe) -> Result<T>,
) -> Result<T> {
    let folder = tempfile::tempdir().unwrap();
    let header = format!("[kernelmark]\npattern = 'saxpy'\ngrid = 1\nblock = 1\n{header}");
    let text: String = header.lines().map(|line| format!("// {line}\n")).collect::<String>() + body;
    for (name, text) in files.iter().chain(&[("k.metal", text.as_str())]) {
        fs::write(folder.path().join(name), text).unwrap();
    }
    let file = KernelFile::load(folder.path().join("k.metal"))?;
    test(&file.kernel("")?.recipe(&file.problem("saxpy:n=7")?)?)
}

/// The words that a C preprocessor leaves, if there is one.
fn preprocessed(text: &str) -> Option<String> {
    let mut command = Command::new("cc");
    command.args(["-E", "-P", "-x", "c", "-"]).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut child = command.spawn().inspect_err(|error| test_support::skip("cc", error)).ok()?;
    child.stdin.take()?.write_all(text.as_bytes()).unwrap();
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success(), "{text}");
    Some(String::from_utf8(output.stdout).unwrap().split_whitespace().collect::<Vec<_>>().join(" "))
}

#[test]
fn includes_flags_and_tunables_come_out_as_a_compiler_would_read_them() {
    let header =
        "entry = 'k'\nargs = []\ntune.TILE = [8]\nflags = ['-DA=2', '-D', 'B', '-fno-fast-math']";
    let body = "#include \"a.h\"\n#include <a.h>\n/*\n#include \"b.h\"\n*/\nTILE A B __FILE__ __LINE__\n#include \"b.h\"\n";
    let files = [
        ("a.h", "#pragma once\n#include \"a.h\"\n#include \"b.h\"\na __FILE__ __LINE__\n"),
        ("b.h", "b"),
    ];
    let unit = with_recipe(header, body, &files, Unit::new).unwrap();
    assert_eq!((unit.is_fast_math, &unit.entries[..]), (false, &["k".to_owned()][..]));
    if let Some(words) = preprocessed(&unit.text) {
        assert_eq!(words, r#"b a "a.h" 4 8 2 1 "k.metal" 14 b"#);
    }
}

#[test]
fn a_template_is_instantiated_under_a_name_of_its_own() {
    let unit = with_recipe("entry = 'k<dtype, n>'\nargs = []", "", &[], Unit::new).unwrap();
    let instance =
        "[[host_name(\"kernelmark_entry_0\")]] [[kernel]] decltype(k<float, 7>) k<float, 7>;";
    assert!(unit.is_fast_math && unit.text.contains(instance), "{}", unit.text);
    assert_eq!(unit.entries, ["kernelmark_entry_0"]);
}

#[test]
fn a_flag_that_metal_cannot_take_is_refused() {
    let error = with_recipe("entry = 'k'\nargs = []\nflags = ['-O3']", "", &[], Unit::new).err();
    assert_eq!(error.unwrap().message(), "k.metal: Metal has no flag `-O3` at run time");
}

const FLOAT: usize = 3;
const HALF4: usize = 19;
const UINT: usize = 33;
const UINT2: usize = 34;

/// `members` are each a type and an offset.
fn buffer(index: usize, members: &[(usize, usize)], is_written: bool) -> Parameter {
    let fields = members.iter().flat_map(|(code, offset)| fields_of(*code, "field", *offset));
    let kind = Kind::Buffer { fields: fields.collect(), size: 4, is_written };
    Parameter { name: "p".to_owned(), index, kind }
}

fn given(header: &str, parameters: &[Parameter]) -> Result<Vec<Given>> {
    with_recipe(&format!("entry = 'k'\n{header}"), "", &[], |recipe| {
        arguments(recipe, &recipe.steps[0], parameters)
    })
}

#[test]
fn scalars_go_where_the_kernels_structure_has_them() {
    let parameters = [
        buffer(0, &[(FLOAT, 0)], true),
        buffer(1, &[(FLOAT, 0), (UINT2, 8)], false),
        Parameter { name: "tile".to_owned(), index: 0, kind: Kind::Threadgroup },
    ];
    let header = "args = ['out', ['f32:alpha', 'n', 3], 'null', 'x']\nshared_bytes = 16";
    let words = [2f32.to_bits(), 0, 7, 3].map(u32::to_le_bytes).concat();
    assert_eq!(
        given(header, &parameters).unwrap(),
        [Given::Tensor(1), Given::Bytes(words), Given::Bytes(vec![0; 16]), Given::Tensor(0)]
    );
}

#[test]
fn an_argument_that_the_kernel_cannot_take_is_refused() {
    let other = |kind| Parameter { name: "p".to_owned(), index: 0, kind };
    for (args, parameter, cause) in [
        ("'x'", buffer(0, &[(HALF4, 0)], false), "`p`, which holds half"),
        ("'n'", buffer(0, &[(FLOAT, 0)], false), "is float and is given the i32 `n`"),
        ("'i64:n'", buffer(0, &[(UINT, 0)], false), "is uint and is given the i64 `n`"),
        ("'n'", buffer(0, &[(UINT2, 0)], false), "which holds 2 scalars"),
        ("'n'", buffer(0, &[(UINT, 0)], true), "which it writes"),
        ("'n'", buffer(0, &[(1, 0)], false), "more than numbers and vectors"),
        ("'null'", buffer(0, &[(FLOAT, 0)], false), "which it uses"),
        ("'x'", buffer(1, &[(FLOAT, 0)], false), "[[buffer(1)]], and `args` ends before that"),
        ("'x'", other(Kind::Threadgroup), "[[threadgroup(0)]], which has no size"),
        ("'x'", other(Kind::Other), "not a buffer, so nothing can be passed for it"),
    ] {
        let error = given(&format!("args = [{args}]"), &[parameter]).unwrap_err();
        assert!(error.message().contains("k.metal") && error.message().ends_with(cause), "{error}");
    }
}
