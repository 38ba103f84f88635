//! Kernel files under the real NVRTC and hiprtc.

use std::fs;
use std::path::Path;

use kernelmark_core::Result;

use super::compilers::compiler;
use crate::backends::cuda::vendor::Vendor;
use crate::files::{Inspection, KernelFile, starter};

/// The architecture to build for, for each vendor whose compiler is here.
fn architectures() -> impl Iterator<Item = &'static str> {
    let both = [(Vendor::Nvidia, "sm_90a"), (Vendor::Amd, "gfx90a")];
    both.into_iter().filter_map(|(vendor, name)| compiler(vendor, [9, 0], &[]).map(|_| name))
}

fn build(architecture: &str, text: &str, case: &str) -> Result<Inspection> {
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
    let built = file.kernel("")?.inspect(&file.problem(case)?, Some(architecture))?;
    assert!(
        built.kernels.iter().all(|kernel| kernel.1.contains(" registers, ")),
        "{:?}",
        built.kernels
    );
    Ok(built)
}

#[test]
fn samples_and_starters_compile() {
    for architecture in architectures() {
        let extension = if architecture == "gfx90a" { "k.hip" } else { "k.cu" };
        let start = |pattern| starter(pattern, extension.as_ref()).unwrap();
        for (text, case) in [
            ("matmul_tiled.cu".to_owned(), "matmul:size=8"),
            ("gemv_split_k.cu".to_owned(), "gemv:k=8,n=8"),
            (start("gelu"), "gelu:n=8"),
            (start("attention_block"), "attention_block:tokens=2,hidden=4,heads=2"),
        ] {
            build(architecture, &text, case).unwrap();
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
    for architecture in architectures() {
        let line = if architecture == "gfx90a" { "-k.cu:11:" } else { "-k.cu(11)" };
        build(architecture, HALF, "saxpy:n=8,dtype=f16").unwrap();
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
            ("\"axpy<", "\"apxy<", "has no one __global__ function called `apxy<half>`"),
        ] {
            let error =
                build(architecture, &HALF.replace(old, new), "saxpy:n=8,dtype=f16").err().unwrap();
            assert!(error.message().contains(words), "{architecture}: {error}");
        }
    }
}

#[test]
fn the_usual_names_from_host_headers_are_there() {
    let uses = "#include <limits>
        #include <type_traits>
        static_assert(sizeof(uintptr_t) == 8 && UINT32_MAX == 0xffffffff && INT64_MIN < INT32_MIN);
        static_assert(std::is_same<int32_t, int>::value);
        __device__ float masked(bool is_nan) { return is_nan ? NAN : 0; }";
    // hiprtc's own templates are fewer.
    let on_nvidia = "
        static_assert(std::is_floating_point_v<std::conditional_t<true, float, int>>);
        static_assert(std::numeric_limits<int8_t>::min() == -128);
        static_assert(std::numeric_limits<uint64_t>::max() == UINT64_MAX);
        static_assert(std::is_same_v<std::remove_cv_t<std::remove_pointer_t<const int*>>, int>);
        __device__ float floor_of_scores() { return -std::numeric_limits<float>::infinity(); }
        #include <cooperative_groups.h>
        #include <cuda/std/cstdint>";
    for architecture in architectures() {
        let more = if architecture == "sm_90a" { on_nvidia } else { "" };
        let text = HALF.replace("template <", &format!("{uses}{more}\ntemplate <"));
        let built = build(architecture, &text, "saxpy:n=8,dtype=f16").unwrap();
        assert!(!built.compiler.starts_with("nvcc"));
    }
}

#[test]
fn nvidias_own_headers_are_found() {
    let Some(nvidia) = architectures().find(|name| *name == "sm_90a") else { return };
    let includes = "#include <cuda_bf16.h>\n#include <mma.h>\n#include <cooperative_groups.h>\n#include <cuda_fp16.h>";
    let text = HALF.replace("#include <cuda_fp16.h>", includes);
    let built = build(nvidia, &text, "saxpy:n=8,dtype=bf16").unwrap();
    assert!(built.compiler.starts_with("NVRTC") && built.kernels[0].0 == "axpy<__nv_bfloat16>");
}

const STRUCTURE: &str = r#"// [kernelmark]
// pattern = "saxpy"
// entry = "axpy"
// args = [["out", ["n", "f32:alpha"], "i64:0"]]
// constants."ops::table" = "x"
// grid = 1
// block = 32
namespace ops { __constant__ float table[64]; }
struct Scale { int n; float alpha; };
struct Job { float *y; Scale scale; long long start; };
__global__ void axpy(const Job job) {
    __shared__ float staged[512];
    staged[threadIdx.x] = ops::table[threadIdx.x + job.start];
    __syncthreads();
    if (threadIdx.x < job.scale.n) job.y[threadIdx.x] += job.scale.alpha * staged[31 - threadIdx.x];
}
"#;

#[test]
fn a_structure_is_held_to_its_fields() {
    for architecture in architectures() {
        let built = build(architecture, STRUCTURE, "saxpy:n=8").unwrap();
        assert!(
            built.kernels[0].1.ends_with("no spills, 2.00 KiB of shared memory"),
            "{:?}",
            built.kernels
        );
        for (old, new, words) in [
            ("i64:0", "0", "whose field 4 is no i32"),
            ("f32:alpha", "1", "whose field 3 is no i32"),
            (", \"i64:0\"", "", "with more fields"),
            ("\"i64:0\"", "\"i64:0\", 0", "with fewer fields"),
            ("struct Scale", "struct alignas(16) Scale", "with gaps"),
        ] {
            let error =
                build(architecture, &STRUCTURE.replace(old, new), "saxpy:n=8").err().unwrap();
            assert!(error.message().contains(words), "{architecture}: {error}");
        }
    }
}
