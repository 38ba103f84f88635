//! Finding the functions in C, C++ or CUDA, with no compiler. Macros are not expanded, so one that a
//! macro declares is missed.

use std::ops::Range;

use super::expression::is_name_part;
use super::{blank, mask, pattern};

/// Something with braces that stands outside any other, bar namespaces.
pub struct Body {
    /// All that comes before its opening brace, with comments and directives blanked.
    pub head: String,
    /// From the first word of its head to its closing brace.
    pub span: Range<usize>,
    /// Such as `ops::cpu::`.
    pub namespace: String,
}

/// The text with spaces for its comments, literals and directives.
pub fn code_of(text: &str) -> String {
    let directives = pattern(r"(?m)^[ \t]*#(?:.*\\\n)*.*$");
    directives
        .replace_all(&mask(text), |found: &regex_lite::Captures| blank(&found[0]))
        .into_owned()
}

pub fn bodies(text: &str) -> Vec<Body> {
    let code = code_of(text);
    let scope = pattern(r"^\s*(?:(?:inline\s+)?namespace\b\s*([\w:]*)|extern)\s*$");
    let (mut bodies, mut namespaces) = (Vec::new(), Vec::new());
    let (mut start, mut opened, mut depth) = (0, 0, 0usize);
    for (at, byte) in code.bytes().enumerate() {
        match (byte, depth) {
            (b';', 0) => start = at + 1,
            (b'}', 0) => (start, _) = (at + 1, namespaces.pop()),
            (b'{', 0) => match scope.captures(&code[start..at]) {
                Some(found) => {
                    let name = found.get(1).filter(|name| !name.is_empty());
                    namespaces.push(name.map_or(String::new(), |it| format!("{}::", it.as_str())));
                    start = at + 1;
                }
                None => (opened, depth) = (at, 1),
            },
            (b'{', _) => depth += 1,
            (b'}', 1) => {
                let head = code[start..opened].trim_start();
                let span = opened - head.len()..at + 1;
                bodies.push(Body { head: head.to_owned(), span, namespace: namespaces.concat() });
                (start, depth) = (at + 1, 0);
            }
            (b'}', _) => depth -= 1,
            _ => {}
        }
    }
    bodies
}

/// A parameter of a function or of a template, or a field of a structure.
#[derive(Clone, Debug, PartialEq)]
pub struct Variable {
    /// An array's is that of a pointer.
    pub type_name: String,
    /// It is empty if it has none.
    pub name: String,
    pub default: Option<String>,
}

#[derive(Debug)]
pub struct Function {
    /// With its namespace.
    pub name: String,
    /// The words before its name, such as `static void`.
    pub specifiers: String,
    pub template: Vec<Variable>,
    pub parameters: Vec<Variable>,
}

pub fn functions(text: &str) -> Vec<Function> {
    bodies(text).iter().filter_map(function).collect()
}

fn function(body: &Body) -> Option<Function> {
    let (mut head, mut template) = (body.head.as_str(), Vec::new());
    if let Some(rest) = head.strip_prefix("template") {
        let (inside, after) = enclosed(rest.trim_start(), ['<', '>'])?;
        (head, template) = (after, variables(inside));
    }
    let mut rest = head;
    loop {
        let open = rest.find('(')?;
        let (inside, after) = enclosed(&rest[open..], ['(', ')'])?;
        let before = rest[..open].trim_end();
        let name = &before[before.trim_end_matches(|c| is_name_part(c) || c == ':').len()..];
        // Attributes such as `__launch_bounds__` come first, and so may macros for them.
        let is_attribute = name.starts_with("__") && name.ends_with("__");
        let is_last = !after.contains('(') || after.trim_start().starts_with("noexcept");
        if is_last && !is_attribute {
            let specifiers = head[..head.len() - rest.len() + before.len() - name.len()].to_owned();
            let is_function =
                !name.is_empty() && !specifiers.trim().is_empty() && !after.contains('=');
            let (name, parameters) = (format!("{}{name}", body.namespace), variables(inside));
            return is_function.then_some(Function { name, specifiers, template, parameters });
        }
        rest = after;
    }
}

/// What lies between the bracket that `text` starts with and its match, and what follows.
fn enclosed(text: &str, [open, close]: [char; 2]) -> Option<(&str, &str)> {
    let mut depth = 1;
    let text = text.strip_prefix(open)?;
    let end = text.find(|c| {
        depth += i32::from(c == open) - i32::from(c == close);
        depth == 0
    })?;
    Some((&text[..end], &text[end + 1..]))
}

fn variables(list: &str) -> Vec<Variable> {
    let mut depth = 0;
    let items = list.split(|c| {
        depth += i32::from("(<[".contains(c)) - i32::from(")>]".contains(c));
        c == ',' && depth == 0
    });
    items.map(str::trim).filter(|item| !["", "void"].contains(item)).map(variable).collect()
}

fn variable(text: &str) -> Variable {
    let (text, default) =
        text.split_once('=').map_or((text, None), |(it, value)| (it, Some(value)));
    let (text, pointer) = text.split_once('[').map_or((text, ""), |(before, _)| (before, " *"));
    let text = text.trim().replace(['(', ')'], "");
    let (type_name, name) = text.split_at(text.trim_end_matches(is_name_part).len());
    let (type_name, name) = if type_name.is_empty() { (name, "") } else { (type_name, name) };
    Variable {
        type_name: type_name.split_whitespace().collect::<Vec<_>>().join(" ") + pointer,
        name: name.to_owned(),
        default: default.map(|value| value.trim().to_owned()),
    }
}

/// The fields of the structure that `type_name` is or points to, if `text` defines it.
pub fn fields(type_name: &str, text: &str) -> Option<Vec<Variable>> {
    let mut words = type_name.split(|c| !is_name_part(c));
    let name = words.rfind(|word| !["", "const"].contains(word) && !word.contains("restrict"))?;
    let definition = pattern(&format!(
        r"\bstruct\s+{name}\s*\{{([^{{}}]*)\}}|\bstruct\b[\w\s]*\{{([^{{}}]*)\}}\s*{name}\s*;"
    ));
    let code = code_of(text);
    let found = definition.captures(&code)?;
    let declaration = |text: &str| {
        // In `float *a, *b`, the later names share the first one's type but not its star.
        let mut all = variables(text);
        let shared = all.first().map(|first| first.type_name.replace('*', "")).unwrap_or_default();
        for later in all.iter_mut().skip(1) {
            if later.name.is_empty() {
                later.name = std::mem::take(&mut later.type_name);
            }
            later.type_name = format!("{}{}", shared.trim(), later.type_name);
        }
        all
    };
    Some(found.get(1).or(found.get(2))?.as_str().split(';').flat_map(declaration).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn spelt(all: &[Variable]) -> Vec<String> {
        all.iter().map(|it| format!("{}|{}", it.type_name, it.name)).collect()
    }

    #[test]
    fn a_signature_is_read_through_attributes_templates_and_namespaces() {
        let text =
            "#define OPEN {\nint table[] = {1};\nnamespace ops { extern \"C\" { void a(void) {} }
            template <class T, int N = 4> __global__ void __launch_bounds__(N * (2))
            b(const T *__restrict__ x, /* é, */ float y[], Pair<int, 2> p, int) { if (x) {} } }
            struct S { int f() { return 1; } }; static int c(int n = 2) noexcept { return n; }";
        let found = functions(text);
        assert_eq!(found.iter().map(|it| &*it.name).collect::<Vec<_>>(), ["ops::a", "ops::b", "c"]);
        assert_eq!(spelt(&found[1].template), ["class|T", "int|N"]);
        assert_eq!(
            spelt(&found[1].parameters),
            ["const T *__restrict__|x", "float *|y", "Pair<int, 2>|p", "int|"]
        );
        assert_eq!(found[2].parameters[0].default.as_deref(), Some("2"));
    }

    #[test]
    fn fields_are_found_under_a_tag_or_a_typedef() {
        for text in [
            "struct P { float *a, *b; int m, n; };",
            "typedef struct { float *a, *b; int m, n; } P;",
        ] {
            let found = fields("const P *", text).unwrap();
            assert_eq!(spelt(&found), ["float *|a", "float*|b", "int|m", "int|n"]);
        }
    }
}
