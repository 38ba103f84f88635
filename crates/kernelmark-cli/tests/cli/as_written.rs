//! CPU kernels in the forms that people write them: C++, structures, in place, and ready libraries.

use std::process::Command;

use kernelmark::Status;

use super::Folder;

const BRIEF: &str = "--warmup 1ms --runs 5";

const CPP: &str = r#"#include <algorithm>
#include <cmath>
#include <cstddef>
namespace ops::cpu {
struct Shape { std::size_t rows; int cols; };
struct Job { const float *x; float *out; Shape shape; };
template <class T, int UNROLL> void softmax(const T *x, T *out, const Shape &shape) {
    static_assert(UNROLL == STEP);
    for (std::size_t row = 0; row < shape.rows; row++, x += shape.cols, out += shape.cols) {
        T top = *std::max_element(x, x + shape.cols);
        double total = 0;
        for (int col = 0; col < shape.cols; col++) total += out[col] = std::exp(x[col] - top);
        for (int col = 0; col < shape.cols; col++) out[col] /= total;
    }
}
int by_pointer(const Job *job) noexcept { return softmax<float, STEP>(job->x, job->out, job->shape), 0; }
void overloaded(double *, int, int) {}
void overloaded(float *x, int rows, int cols) { softmax<float, STEP>(x, x, {std::size_t(rows), cols}); }
template <class T> void deduced(T *x, T *out, int rows, int cols) { softmax<T, STEP>(x, out, {std::size_t(rows), cols}); }
}
void never_linked();
int main() { never_linked(); }
"#;

const C: &str = "typedef struct { const float *x; int n; float alpha; } Job;
void by_value(Job job, float *y) { for (int i = 0; i < job.n; i++) y[i] += job.alpha * job.x[i]; }
void by_pointer(const Job *job, float *y) { by_value(*job, y); }
void wide(long n, float alpha, const float *x, float *y) { by_value((Job){x, n, alpha}, y); }
";

fn with_header(source: (&str, &str), pattern: &str, rest: &str) -> Folder {
    let header = format!("source = '{}'\npattern = '{pattern}'\n{rest}", source.0);
    Folder::new().with(source.0, source.1).with("k.toml", &header)
}

fn cpp(entry: &str, rest: &str) -> Folder {
    with_header(
        ("k.cpp", CPP),
        "softmax",
        &format!("entry = 'ops::cpu::{entry}'\ntune.U = [2]\ndefines.STEP = 'U'\n{rest}"),
    )
}

#[test]
fn cpp_takes_namespaces_templates_overloads_and_structures() {
    for (entry, rest) in [
        ("softmax<dtype, U>", "args = ['x', 'out', ['rows', 'cols']]"),
        ("by_pointer", "args = [['x', 'out', ['rows', 'cols']]]"),
        ("overloaded", "args = ['x', 'rows', 'cols']\nin_place = 'x'"),
        ("deduced", "args = ['x', 'out', 'rows', 'cols']"),
    ] {
        cpp(entry, rest).assert_exits("check k.toml softmax:rows=3,cols=33", 0, "1 ok");
    }
    let folder = Folder::new();
    folder.stdout("new attention_block k.cpp");
    folder.assert_exits("check k.cpp attention_block:tokens=2,hidden=4,heads=2", 0, "1 ok");
}

#[test]
fn a_mistake_in_cpp_is_laid_at_the_header_or_at_the_source() {
    for (entry, args, words) in [
        (
            "softmax<dtype, U>",
            "'x', 'out', 'rows'",
            "argument 3 is the i32 `rows`, but `ops::cpu::softmax<float, 2>` takes a structure",
        ),
        ("softmax<dtype, U>", "'x', 'out', ['rows']", "takes a structure with more fields"),
        ("softmax<double, U>", "'x', 'out', ['rows', 'cols']", "takes `double *`"),
        ("by_pointer", "['x', 'rows', 'rows', 'cols']", "whose field 2 is no i32"),
        ("by_pointr", "'x'", "has no one function called `ops::cpu::by_pointr`"),
        ("softmax<dtype, 3>", "'x', 'out', ['rows', 'cols']", "k.cpp:8:"),
    ] {
        cpp(entry, &format!("args = [{args}]")).assert_exits("build k.toml", 4, words);
    }
}

#[test]
fn c_takes_a_structure_by_value_or_by_pointer() {
    for (entry, fields, code, words) in [
        ("by_value", "'x', 'n', 'f32:alpha'", 0, "1 ok"),
        ("by_pointer", "'x', 'n', 'f32:alpha'", 0, "1 ok"),
        ("by_value", "'x', 'n'", 4, "takes a structure with more fields"),
        ("by_value", "'x', 'n', 'f32:alpha', 0", 4, "takes a structure with fewer fields"),
        ("by_value", "'n', 'x', 'f32:alpha'", 4, "argument 1 is a list of 3"),
    ] {
        let folder = with_header(
            ("k.c", C),
            "saxpy",
            &format!("entry = '{entry}'\nargs = [[{fields}], 'out']"),
        );
        folder.assert_exits("check k.toml saxpy:n=9", code, words);
    }
}

#[test]
fn a_ready_library_is_called_and_two_of_one_name_stay_apart() {
    let folder = Folder::new().with("k.c", C).with("wrong.c", &C.replace("+=", "-="));
    for (source, library) in [("k.c", "libk.so.1"), ("wrong.c", "wrong.so")] {
        let mut compiler = Command::new("cc");
        compiler
            .args(["-O1", "-shared", "-fPIC", source, "-o", library])
            .current_dir(folder.path(""));
        compiler.args(cfg!(target_os = "linux").then_some("-Wl,-soname,libk.so.1"));
        assert!(compiler.status().unwrap().success());
    }
    let header = |source: &str, entry: &str, args: &str| {
        format!("source = '{source}'\npattern = 'saxpy'\nentry = '{entry}'\nargs = [{args}, 'out']")
    };
    let folder = folder
        .with("a.toml", &header("libk.so.1", "by_value", "['x', 'n', 'f32:alpha']"))
        .with("b.toml", &header("libk.so.1", "wide", "'n', 'f32:alpha', 'x'"))
        .with("wrong.toml", &header("wrong.so", "wide", "'n', 'f32:alpha', 'x'"))
        .with("missing.toml", &header("libk.so.1", "narrow", "'x'"));
    let record =
        folder.ends("compare a.toml b.toml wrong.toml saxpy:n=99 --warmup 1ms --time 20ms", &[], 3);
    let statuses: Vec<_> = record.results.iter().map(|result| result.status).collect();
    assert_eq!(statuses, [Status::Ok, Status::Ok, Status::Wrong]);
    folder.assert_exits(
        "check missing.toml saxpy:n=9",
        4,
        "libk.so.1 exports no function called `narrow`",
    );
}

#[test]
fn a_kernel_that_works_in_place_is_compared_with_one_that_does_not() {
    let folder = cpp("overloaded", "args = ['x', 'rows', 'cols']\nin_place = 'x'");
    for options in ["", " --cache cold", " --timing end-to-end"] {
        let record = folder.record(&format!("run k.toml softmax:rows=3,cols=33 {BRIEF}{options}"));
        assert!(record.results[0].median_ns.is_some(), "{}", record.results[0]);
    }
    let record =
        folder.record("compare tuned k.toml softmax:rows=3,cols=33 --warmup 1ms --time 20ms");
    assert!(record.comparisons[0].finding.speedup.is_some());
    cpp("overloaded", "args = ['x', 'rows', 'cols']").assert_exits(
        "check k.toml softmax:rows=3,cols=33",
        3,
        "the input `x` changed",
    );
    cpp("overloaded", "args = ['x', 1, 'cols']\nin_place = 'x'").assert_exits(
        "check k.toml softmax:rows=3,cols=33",
        3,
        "all in rows 1 to 2",
    );
    cpp("overloaded", "args = ['x']\nin_place = 'y'").assert_exits(
        "check k.toml softmax:rows=3,cols=33",
        2,
        "unknown input `y`",
    );
}

#[test]
fn an_operation_of_ones_own_may_work_in_place() {
    let header = "// [kernelmark]\n// pattern = 'negate'\n// entry = 'f'\n// args = ['x', 'n']\n// in_place = 'x'\n";
    let body = "void f(float *x, int n) { while (n--) x[n] = SIGN x[n]; }";
    let folder = Folder::new()
        .with(
            "plain.c",
            &format!("{header}// tensors.x.shape = ['n']\n// defines.SIGN = '-'\n{body}"),
        )
        .with(
            "fast.c",
            &format!("{header}// reference = 'plain.c'\n// tune.SIGN = ['-', '+']\n{body}"),
        );
    folder.assert_exits("check fast.c negate:n=99", 0, "1 ok");
    folder.assert_exits("check fast.c[SIGN=+] negate:n=99", 3, "99 of 99 outputs are wrong");
}

#[test]
fn new_from_writes_a_header_that_works_and_overwrites_nothing() {
    let blas = "namespace blas { template <class T, int BLOCK = 8> void sgemm(int M, int N, int K, float alpha,
        const T *A, int lda, const T *B, int ldb, float beta, T *C, std::size_t ldc) {
        for (int i = 0; i < M; i++) for (int j = 0; j < N; j++) {
            T sum = 0;
            for (int p = 0; p < K; p++) sum += A[i * lda + p] * B[p * ldb + j];
            C[i * ldc + j] = alpha * sum + beta * C[i * ldc + j];
        } } }";
    let one_row = "#include <math.h>
        static float top_of(float *x, int size) { float top = x[0]; while (size--) top = fmaxf(top, x[size]); return top; }
        void softmax(float *x, int size) {
            float top = top_of(x, size), total = 0;
            for (int i = 0; i < size; i++) total += x[i] = expf(x[i] - top);
            for (int i = 0; i < size; i++) x[i] /= total;
        }";
    let folder = Folder::new()
        .with("src/ops.cpp", &format!("#include <cstddef>\n{blas}"))
        .with("row.c", one_row)
        .with("axpy.c", C);
    for options in
        ["--from src/ops.cpp", "--from row.c", "--from axpy.c --entry by_pointer -o other/k.toml"]
    {
        let said = folder.stdout(&format!("new {options}"));
        assert!(said.contains("# guessed"), "{said}");
        let next = said.lines().last().unwrap().trim().strip_prefix("kernelmark ").unwrap();
        folder.assert_exits(next, 0, "1 ok");
    }
    folder.assert_exits("new --from row.c", 2, "row.toml exists already");
    folder.assert_exits("new --from row.c -o row.c", 2, "end its name with .toml");
    folder.assert_exits(
        "new --from axpy.c",
        2,
        "choose one with --entry: by_value, by_pointer, wide",
    );
    assert_eq!(std::fs::read_to_string(folder.path("row.c")).unwrap(), one_row);
}

#[test]
fn weights_mean_a_layer_and_an_unknown_operation_keeps_its_integers() {
    let source = "void matmul(float *y, const float *x, const float *weight, int m, int n, int k) {
        for (int i = 0; i < m * n; i++) {
            y[i] = 0;
            for (int p = 0; p < k; p++) y[i] += x[i / n * k + p] * weight[i % n * k + p];
        }
    }
    void pick(float *picked, int *from, float *table, int n) {
        for (int i = 0; i < n; i++) picked[i] = table[from[i]];
    }";
    let folder = Folder::new().with("k.c", source);
    folder.stdout("new --from k.c --entry matmul -o layer.toml");
    folder.assert_exits("check layer.toml linear:m=2,n=3,k=5", 0, "1 ok");
    folder.stdout("new --from k.c --entry pick -o pick.toml");
    folder.assert_exits("check pick.toml pick:n=9", 0, "1 unverified");
}

#[test]
fn what_a_projects_own_build_supplies_is_asked_for() {
    for (line, remedy) in
        [("#include \"far.h\"", "flags = [\"-I"), ("int tile = TILE;", "defines.NAME")]
    {
        let source = format!("{line}\n{C}");
        with_header(
            ("k.c", &source),
            "saxpy",
            "entry = 'wide'\nargs = ['n', 'f32:alpha', 'x', 'out']",
        )
        .assert_exits("check k.toml saxpy:n=9", 4, remedy);
    }
}
