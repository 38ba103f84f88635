//! Files in the wild keep a launcher or a `main` beside their kernels, and a run-time compiler
//! refuses both.

use crate::files::{blank, bodies, mask, pattern};

/// The text with blank lines in place of each function that device code could not call.
pub fn without_host_functions(text: &str) -> String {
    let directives = pattern(r"(?m)^[ \t]*#(?:.*\\\n)*.*$");
    let (mut kept, masked) = (text.to_owned(), mask(text));
    for body in bodies(text).into_iter().filter(|body| is_host_function(&body.head)) {
        // Directives stay, since an `#if` may open here and close elsewhere.
        let mut emptied = blank(&text[body.span.clone()]);
        for directive in directives.find_iter(&masked[body.span.clone()]) {
            emptied.replace_range(directive.range(), directive.as_str());
        }
        kept.replace_range(body.span, &emptied);
    }
    kept
}

/// `head` is all that comes before a body.
fn is_host_function(head: &str) -> bool {
    let head = pattern(r"\btemplate\s*<[^<>]*>").replace_all(head, "");
    let Some((specifiers, _)) = head.split_once('(').filter(|_| head.trim_end().ends_with(')'))
    else {
        return false;
    };
    if specifiers.trim() == "PYBIND11_MODULE" {
        return true;
    }
    // A word in capitals may be a macro for __device__, and a lone word one that defines a kernel.
    let may_be_device = pattern(
        r"__global__|__device__|\b(?:constexpr|struct|class|union|enum|[A-Z_][A-Z0-9_]{2,})\b|=",
    );
    let is_marked = ["__global__", "__device__"].iter().any(|word| head.contains(word));
    !is_marked && !may_be_device.is_match(specifiers) && specifiers.split_whitespace().count() > 1
}

#[cfg(test)]
mod tests {
    use super::without_host_functions;

    #[test]
    fn only_host_functions_go_and_no_line_moves() {
        let kept = [
            "#define OPEN {",
            "struct Pair { float get() { return 1; } };",
            "const float table[] = {1, 2};",
            "constexpr int twice(int n) { return 2 * n; }",
            "DEVICE_INLINE float half_of(float x) { return x / 2; }",
            "template <int N = 4> __launch_bounds__(N) __global__ void k(float *x) { if (x) { *x = '}'; } }",
            "namespace ops { extern \"C\" {",
        ];
        let gone = [
            "template <int TILE> void launch(float *x) { k<<<1, 1>>>(x); /* é } */ }",
            "int main() {",
        ];
        let ending = ["#if FAST", "  puts(\"{\"); }", "#endif", "} }"];
        let stripped = without_host_functions(&[&kept[..], &gone, &ending].concat().join("\n"));
        let lines: Vec<&str> = stripped.lines().map(str::trim).collect();
        assert_eq!(lines, [&kept[..], &["", "", "#if FAST", "", "#endif", "} }"]].concat());
    }
}
