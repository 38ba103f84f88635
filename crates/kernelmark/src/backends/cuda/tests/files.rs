//! Kernel files under the real NVRTC and hiprtc.

use std::fs;
use std::path::Path;

use kernelmark_core::Result;

use super::compilers::compiler;
use crate::backends::cuda::compiler::{Binary, Compiler};
use crate::backends::cuda::file::compile;
use crate::backends::cuda::vendor::Vendor;
use crate::files::{KernelFile, starter};

fn compilers() -> impl Iterator<Item = (Vendor, Compiler)> {
    let nvidia = compiler(Vendor::Nvidia, [9, 0], &[]).map(|compiler| (Vendor::Nvidia, compiler));
    let amd = compiler(Vendor::Amd, [9, 0], &["--offload-arch=gfx90a"])
        .map(|compiler| (Vendor::Amd, compiler));
    nvidia.into_iter().chain(amd)
}

fn build((vendor, compiler): &(Vendor, Compiler), text: &str, case: &str) -> Result<Binary> {
    let folder = tempfile::Builder::new().prefix("a b").tempdir().unwrap();
    let samples =
        Path::new(env!("CARGO_MANIFEST_DIR")).join("../kernelmark-cli/tests/kernels/right");
    fs::copy(samples.join("reduce.cuh"), folder.path().join("reduce.cuh")).unwrap();
    let text = if text.ends_with(".cu") {
        fs::read_to_string(samples.join(text)).unwrap()
    } else {
        text.to_owned()
    };
    fs::write(folder.path().join("-k.cu"), text).unwrap();
    let file = KernelFile::load(folder.path().join("-k.cu"))?;
    compile(compiler, *vendor, &file.kernel("")?.recipe(&file.problem(case)?)?)
}

#[test]
fn samples_and_starters_compile() {
    for compiler in compilers() {
        let extension = if compiler.0 == Vendor::Amd { "k.hip" } else { "k.cu" };
        let start = |pattern| starter(pattern, extension.as_ref()).unwrap();
        for (text, case) in [
            ("matmul_tiled.cu".to_owned(), "matmul:size=8"),
            ("gemv_split_k.cu".to_owned(), "gemv:k=8,n=8"),
            (start("gelu"), "gelu:n=8"),
            (start("attention_block"), "attention_block:tokens=2,hidden=4,heads=2"),
        ] {
            let binary = build(&compiler, &text, case).unwrap();
            assert!(
                binary.image.starts_with(b"\x7fELF")
                    && binary.symbols[0].to_bytes().starts_with(b"_Z")
            );
        }
    }
}

const HALF: &str = r#"// [kernelmark]
// pattern = "saxpy"
// entry = "axpy<dtype>"
// args = ["x", "out", "f32:alpha", "n"]
// grid = 1
// block = 32
#include <cmath>
#include <cstdint>
#include <cuda_fp16.h>
template <class T> __global__ void axpy(const T *x, T *y, float alpha, int64_t n) {
    if (threadIdx.x < n) y[threadIdx.x] = std::fmin(alpha * float(x[threadIdx.x]), INFINITY);
}
"#;

#[test]
fn mistakes_keep_the_users_lines_and_arguments_are_held_to_their_types() {
    for compiler in compilers() {
        let line = if compiler.0 == Vendor::Amd { "-k.cu:11:" } else { "-k.cu(11)" };
        build(&compiler, HALF, "saxpy:n=8,dtype=f16").unwrap();
        for (old, new, words) in [
            ("alpha * ", "beta * ", line),
            (
                "<dtype>",
                "<float>",
                "argument 1 is the f16 tensor `x`, but `axpy<float>` takes `float *`",
            ),
            ("f32:alpha", "f64:alpha", "takes a float there"),
            (", \"n\"]", "]", "takes more than the 3 arguments"),
            ("\"out\", ", "\"n\", ", "argument 2 is the i32 `n`, but `axpy<half>` takes a pointer"),
            ("\"axpy<", "\"apxy<", "has no one kernel called `apxy<half>`"),
        ] {
            let error =
                build(&compiler, &HALF.replace(old, new), "saxpy:n=8,dtype=f16").err().unwrap();
            assert!(error.message().contains(words), "{}: {error}", compiler.1.name);
        }
    }
}

#[test]
fn nvidias_own_headers_are_found() {
    let Some(nvidia) = compilers().next().filter(|compiler| compiler.0 == Vendor::Nvidia) else {
        return;
    };
    let includes = "#include <cuda_bf16.h>\n#include <mma.h>\n#include <cooperative_groups.h>\n#include <cuda_fp16.h>";
    let binary =
        build(&nvidia, &HALF.replace("#include <cuda_fp16.h>", includes), "saxpy:n=8,dtype=bf16")
            .unwrap();
    assert!(binary.symbols[0].to_string_lossy().contains("bfloat16"));
}
