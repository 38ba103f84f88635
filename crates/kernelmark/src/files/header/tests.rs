use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

const LINES: [&str; 10] = [
    "[kernelmark]",
    "pattern = 'rope'  # ünïcödé",
    "entry = \"rope<T>\"",
    "args = ['x', 'out', 'n', 'f32:theta', 4]",
    "grid = ['ceil_div(n, T)', 2]",
    "block = 'T'",
    "tune.T = [64, 32]",
    "tune.A = [true, 'half', 0.5]",
    "tensors.x = { shape = ['n'], dtype = 'i32', range = [0, 'n - 1'] }",
    "tensors.out = { shape = ['n'] }",
];

fn source(lines: &[&str]) -> String {
    lines.iter().fold("// Prose.\n\n".to_owned(), |text, line| format!("{text}// {line}\n"))
        + "\nvoid f();"
}

fn parse(text: &str) -> Result<Header> {
    Header::in_source("k.cu", text, Language::Cuda)
}

#[test]
fn a_header_keeps_its_order_and_its_lines() {
    let header = parse(&source(&LINES)).unwrap();
    let tunables: Vec<_> =
        header.tunables.iter().map(|(name, values)| (&name[..], values.len())).collect();
    assert_eq!(tunables, [("T", 2), ("A", 3)]);
    let roles: Vec<_> = header.tensors.iter().map(|tensor| tensor.role).collect();
    assert_eq!(roles, [Role::Input, Role::Output]);
    assert_eq!(header.launches[0].grid[0].place, "k.cu:7");
}

#[test]
fn a_mistake_gives_its_line_and_the_nearest_key() {
    for (index, line, words) in [
        (4, "gird = [1]", "did you mean `grid`"),
        (4, "grid = [1, 1, 1, 1]", "one to three"),
        (4, "grid = ['n +']", "found the end"),
        (4, "grid = [n]", "the header is TOML"),
        (2, "entry = 'f(); evil'", "not the name of a function"),
        (3, "args = ['f33:1']", "did you mean `f32`"),
        (3, "args = [[]]", "has no fields"),
        (6, "launch = 'device'", "`launch` cannot be `device`"),
        (6, "device = 'cuda'", "is for a shared library"),
        (6, "defines.A = 1", "under both `defines` and `tune`"),
        (6, "constants.'a b' = 'x'", "not the name of an array"),
        (6, "tune.T = []", "no value"),
        (6, "tune.threads = [1]", "cannot be a name"),
        (6, "tune.T = ['a b']", "one word"),
        (6, "out_init = 'zeros'", "did you mean `zero`"),
        (6, "precision = 0.5", "not a precision"),
        (8, "tensors.x = { shape = [1], rol = 'in' }", "did you mean `role`"),
        (8, "tensors.x = { shape = [1], role = 'temp' }", "the choices are: in, out"),
    ] {
        let mut lines = LINES;
        lines[index] = line;
        let error = parse(&source(&lines)).unwrap_err().to_string();
        assert!(
            error.starts_with(&format!("k.cu:{}:", index + 3)) && error.contains(words),
            "{line}: {error}"
        );
    }
}

#[test]
fn a_toml_needs_its_source_and_may_leave_out_the_heading() {
    let text = LINES[1..].join("\n");
    assert!(
        Header::in_toml("k.toml", &text).unwrap_err().message().contains("`source` is missing")
    );
    let header = Header::in_toml("k.toml", &format!("source = 'k.ptx'\n{text}")).unwrap();
    assert_eq!(header.language, Language::Ready);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..Default::default() })]

    #[test]
    fn the_style_of_the_comments_changes_nothing(marker in "[ \t]{0,2}///?[ \u{a0}]{0,3}", ending in " ?\r?\n") {
        let styled = source(&LINES).replace("// ", &marker).replace('\n', &ending);
        prop_assert_eq!(format!("{:?}", parse(&styled)), format!("{:?}", parse(&source(&LINES))));
    }

    #[test]
    fn a_damaged_header_is_read_or_refused_with_its_file(at in 0..400usize, cut in 0..8usize, text in "[\\[\\]{}=.,'\"#\n a1é]{0,4}") {
        let whole: Vec<char> = source(&LINES).chars().collect();
        let damaged: String = whole.iter().take(at).copied().chain(text.chars()).chain(whole.iter().skip(at + cut).copied()).collect();
        prop_assert!(parse(&damaged).err().is_none_or(|error| error.message().starts_with("k.cu")));
    }
}
