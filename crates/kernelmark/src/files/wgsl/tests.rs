use super::*;

fn expand(text: &str, macros: &[(&str, &str)]) -> Result<Expanded> {
    let includes = [
        ("once.wgsl", "#pragma once\nonce"),
        ("again.wgsl", "#include \"again.wgsl\""),
        ("lib.wgsl", "{% macro twice(v) %}\n  {{ v * 2 }}u {{ N }}\n{% endmacro twice %}"),
    ];
    let includes = includes.map(|(name, text)| (name.to_owned(), text.to_owned())).into();
    let (folder, image) = Default::default();
    let source = Source { name: "k".to_owned(), folder, text: text.to_owned(), image, includes };
    let macros: Vec<_> = macros.iter().map(|it| (it.0.to_owned(), Value::of_text(it.1))).collect();
    Expanded::new(&source, &macros, &macros.iter().cloned().collect())
}

#[test]
fn the_headers_values_reach_every_form() {
    for (text, becomes) in [
        ("T; // const T = 1;", "T; // const T = 1;\nconst T = 8;"),
        ("const T: u32 = 16u;", "const T: u32 = 8;"),
        ("@id(0) override T: u32;", "const T: u32= 8;"),
        ("const T = false;", "const T = true;"),
        ("#define T 4\n#define U (T * V)\n#define V V\nU", "(T * V)\nconst T = 8;"),
        ("array<TYPE> TYPES", "array<f16> TYPES"),
        ("#if T / 3 == 2u && \\\n defined(FLAG) // why\na\n#else\nb\n#endif", "a"),
        (
            "#ifdef NO\n#if 1\na\n#else\nb\n#endif\n#elif NO\nc\n#elif FLAG\nd\n#else\ne\n#endif",
            "d",
        ),
        ("#include \"once.wgsl\"\n#include \"once.wgsl\"\n/*\n#error\n*/", "once\n/*\n#error\n*/"),
        ("const T = {{ T / 2 }}u; {{TYPE}}", "const T = 4u; f16"),
        ("f(\n  {%- for i in range(end=2) -%}\n  x{{ i }},\n  {%- endfor -%}\n)", "f(x0,x1,)"),
        ("if a {{ b = 1; }}", "if a {{ b = 1; }}"),
    ] {
        let macros = [("T", "8"), ("TYPE", "f16"), ("FLAG", "")];
        assert_eq!(expand(text, &macros).unwrap().text, becomes, "{text}");
    }
}

#[test]
fn a_line_keeps_its_file_and_number() {
    let text = "{% import \"lib.wgsl\" as lib %}\n{% for i in range(end=2) %}\na\n{% endfor %}\n\
        #include \"once.wgsl\"\n{{ lib::twice(v=3) }}\nb";
    let expanded = expand(text, &[("N", "1")]).unwrap();
    let written = expanded.lines.iter().filter(|line| !line.text.trim().is_empty());
    let places: Vec<_> =
        written.map(|line| format!("{} {}", line.place(), line.text.trim())).collect();
    assert_eq!(places, ["k:3 a", "k:3 a", "once.wgsl:2 once", "lib.wgsl:2 6u 1", "k:7 b"]);
    let last = expanded.lines.len();
    assert_eq!(expanded.relocate(&format!("┌─ k:{last}:4\n{last:3} │ b")), "┌─ k:7:4\n  7 │ b");
}

#[test]
fn a_mistake_names_its_line() {
    for (text, start) in [
        ("\n{{ M }}", "k:2: `M` has no value"),
        ("\n#if 1\n", "k:2: this #if is never closed"),
        ("\n#else", "k:2: this #else has no #if"),
        ("\n#if 1 +\n#endif", "k:2: #if: in `1 +`"),
        ("\n#define F(x) x", "k:2: only a plain name"),
        ("\n#import other", "k:2: unknown directive"),
        ("\n#include \"none.wgsl\"", "k:2: cannot find `none.wgsl`"),
        ("#include \"again.wgsl\"", "again.wgsl: the macros and includes"),
        ("{% for %}", "the template k cannot be rendered"),
    ] {
        let error = expand(text, &[]).err().unwrap();
        assert!(error.message().starts_with(start), "{error}");
    }
}
