//! The kernels' results, on shapes that take each of their paths.

use std::path::Path;

use kernelmark::graph::{GraphBuilder, Value};
use kernelmark::{
    BenchOptions, BenchmarkPattern, DType, Graph, Status, Tier, device::KernelChoice,
};

use crate::extremes::assert_right_at_extremes;
use crate::machine::{AMD, Machine, NVIDIA, in_process};

/// Checks the cases, and returns what they say of how they ran.
#[track_caller]
fn check(options: &str, cases: &[&str]) -> Option<String> {
    let record = Machine::nvidia("")?
        .record(&format!("check --device cuda --strict {options} {}", cases.join(" ")), 0);
    assert!(record.results.len() >= cases.len());
    for result in &record.results {
        assert_eq!(result.status, Status::Ok, "{result}");
    }
    Some(record.results.into_iter().filter_map(|result| result.detail).collect())
}

#[track_caller]
fn assert_reached(details: Option<String>, kernels: &[&str]) {
    for (details, kernel) in details.iter().flat_map(|d| kernels.iter().map(move |k| (d, k))) {
        assert!(details.contains(kernel), "no case ran {kernel}");
    }
}

#[test]
fn tiled_products_are_right_in_every_layout_and_type() {
    let cases = [
        "matmul:m={33,68},n={47,72},k={1,16,37},ta={0,1},tb={0,1}",
        "matmul:m=131,n=132,k=20,ta={0,1},tb={0,1}",
        "matmul:m=132,n=129,k=9,ta={0,1},dtype={f16,bf16}",
        "matmul:m=36,n=40,k={24,27},batch=3,tb={0,1},dtype={f16,bf16}",
        "matmul:m=600,n=64,k=3",
        "matmul:m=1100,n=130,k=2",
        "matmul_bias_relu:m={33,130},n={132,135},k=11,dtype={f32,bf16}",
    ];
    assert_reached(
        check("", &cases),
        &["gemm<float,float,128,true,true>", "gemm<f16,f16,64,false,true>"],
    );
}

#[test]
fn the_matrix_units_are_right_in_every_layout() {
    let products = [
        "matmul:m=72,n=40,k={8,136},ta={0,1},tb={0,1},dtype={f16,bf16}",
        "matmul:m=136,n=152,k=40,ta={0,1},tb={0,1},dtype=bf16",
        "matmul:m=131,n=133,k=104,tb=1,dtype=f16",
        "matmul:m=9,n=16,k=13,ta=0,dtype=bf16 matmul:m=16,n=8,k=13,ta=1,batch=3,dtype=bf16",
        "matmul_bias_relu:m=33,n=72,k=16,dtype=bf16",
        "ffn:tokens=9,hidden=16,inner=24,gated={0,1},dtype=f16",
    ];
    let kernels =
        ["gemm_mma<bf16,bf16,128,true,true>", "gemm_mma<f16,f16,64,false,false>", "gemm<bf16,"];
    assert_reached(check("", &products), &kernels);
    let attention = [
        "attention:heads=2,kv_heads=1,q_len=70,kv_len={70,150},dim=40,causal={0,1},dtype=bf16",
        "attention:q_len=17,kv_len={17,66},dim={64,72,128},causal=1,dtype=f16",
        "attention:batch=2,q_len=16,kv_len=1,dim=8,dtype=bf16",
    ];
    assert_reached(check("", &attention), &["attention_mma<bf16,64>", "attention_mma<f16,128>"]);
}

#[test]
fn skinny_products_are_right() {
    let cases = [
        "gemv:k={1,300},n={1,40,67},dtype={f32,f16,bf16}",
        "matmul:m={1,3,37},n={2,40},k={264,5},batch=2,ta={0,1},tb={0,1}",
        "matmul:m=2,n=9,k=264,tb=1,dtype={f16,bf16}",
        "matmul_bias_relu:m=3,n={1,44},k=7",
    ];
    let kernels =
        ["gemv_columns<f16,f16,8>", "gemv_columns<float,float,1>", "gemv_dots<bf16,bf16,8>"];
    assert_reached(check("", &cases), &kernels);
}

#[test]
fn rows_of_any_width_are_right() {
    let cases = ["softmax", "layer_norm", "rms_norm"].map(|pattern| {
        format!("{pattern}:rows={{1,5}},cols={{1,33,520,1031}},dtype={{f32,f16,bf16}} {pattern}:rows=2,cols={{16392,16391}}")
    });
    assert_reached(
        check("", &cases.each_ref().map(String::as_str)),
        &["softmax<f16,f16,8>", "normalize<float,1,"],
    );
}

#[test]
fn the_lowest_float_masks_nan_and_far_tails_give_the_right_answers() {
    let Some(machine) = Machine::nvidia("") else { return };
    for kernel in ["tuned", "unfused"] {
        assert_right_at_extremes("cuda", kernel, |args| machine.run(args));
    }
}

#[test]
fn elementwise_patterns_are_right() {
    let cases = ["saxpy:n={1,2051}", "gelu:n=2051,tanh={0,1}", "glu:n=2051,gelu={0,1}"]
        .map(|case| format!("{case},dtype={{f32,f16,bf16}}"));
    assert_reached(check("", &cases.each_ref().map(String::as_str)), &["axpy<bf16>", "gated<f16>"]);
}

#[test]
fn attention_is_right_for_few_queries_and_for_many() {
    let cases = [
        "attention:kv_len={1,333},dim={1,33,128,256},dtype={f32,f16}",
        "attention:heads=4,kv_heads=2,q_len=3,kv_len={3,65},dim=16,causal={0,1},dtype={f32,bf16}",
        "attention:heads=2,kv_heads=1,q_len=70,kv_len={70,150},dim={7,68},causal={0,1}",
        "attention:q_len=17,kv_len=66,dim=200,causal=1,dtype={f32,f16}",
        "attention:batch=2,q_len=16,kv_len=20,dim=24,dtype=bf16",
        "attention:q_len=2,kv_len=9,dim=260,causal=1",
    ];
    let kernels =
        ["attention_merge<f16>", "attention_stream<float,1>", "attention_tiles<f16,2>", "softmax<"];
    assert_reached(check("", &cases), &kernels);
}

#[test]
fn composites_are_right_fused_and_unfused() {
    let cases = [
        "ffn:tokens=5,hidden=12,inner=19,gated={0,1},dtype={f32,f16}",
        "attention_block:tokens=18,hidden=32,heads=2,dtype={f32,bf16}",
        "attention:heads=4,kv_heads=2,q_len=5,kv_len=24,dim=9,causal=1,dtype=f16",
        "matmul_bias_relu:m=5,n={12,13},k=3",
    ];
    let kernels = ["transpose_runs<bf16,8>", "softmax<float,f16,8>", "arithmetic<float>"];
    assert_reached(check("--kernel tuned --kernel unfused", &cases), &kernels);
}

#[test]
fn cublas_is_right_in_every_layout_and_states_its_math() {
    let cases = ["matmul:m=5,n=7,k=33,batch={1,2},ta={0,1},tb={0,1}", "gemv:k=9,n=4", "saxpy:n=9"]
        .map(|case| format!("{case},dtype={{f32,f16,bf16}}"));
    let details = check("--kernel cublas", &cases.each_ref().map(String::as_str));
    assert_reached(details, &["cuBLAS 13.1.2: CUBLAS_COMPUTE_32F, no TF32"]);

    let Some(machine) = Machine::nvidia("") else { return };
    let args =
        "check --device cuda --kernel cublas[math=tf32] matmul:size=33,dtype={f32,f16} gelu:n=4";
    let results = machine.record(args, 0).results;
    let statuses: Vec<_> = results.iter().map(|result| result.status).collect();
    assert_eq!(statuses, [Status::Ok, Status::Skipped, Status::Skipped]);
    assert_eq!(results[0].precision.as_deref(), Some("tf32"));
    assert!(results[0].check.as_ref().unwrap().max_abs_error > 1e-4);
    assert_eq!(machine.run("check --kernel cublas[math=fast] gelu:n=4").0, 2);
}

#[test]
fn rocm_runs_the_same_kernels() {
    let Some(machine) = Machine::with(AMD, "") else { return };
    let args = "check --device rocm --kernel tuned --kernel cublas matmul:m=33,n=47,k=37";
    let results = machine.record(args, 0).results;
    assert_eq!((results[0].status, results[0].device.as_str()), (Status::Ok, "rocm"));
    assert_eq!(results[1].reason.as_deref(), Some("cublas does not run on rocm"));
}

#[test]
fn the_onnx_conformance_cases_pass() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/data/onnx");
    let Ok(files) = folder.read_dir() else {
        return test_support::skip("onnx-cases", "they are not in ../shared/data/onnx");
    };
    let files: Vec<_> = files.map(|file| file.unwrap().path()).collect();
    assert!(!files.is_empty());
    for file in files.iter().filter(|file| file.extension().is_some_and(|e| e == "safetensors")) {
        check(&format!("--tensors {}", file.display()), &[]);
    }
}

struct Own(DType, fn(&mut GraphBuilder) -> Value);

impl BenchmarkPattern for Own {
    fn name(&self) -> &str {
        "own"
    }

    fn tier(&self) -> Tier {
        Tier::L2
    }

    fn graph(&self) -> kernelmark::Result<Graph> {
        let mut graph = Graph::builder(self.0);
        let result = self.1(&mut graph);
        graph.finish(result)
    }
}

fn broadcasts_and_transposes(graph: &mut GraphBuilder) -> Value {
    let (x, column) = (graph.input("x", [2, 35, 3, 37]), graph.input("column", [35, 1, 1]));
    let x = graph.multiply(x, column);
    let x = graph.transpose(x, 1, 2);
    let x = graph.transpose(x, 1, 3);
    let x = graph.silu(x);
    graph.scale(x, -0.5)
}

fn residual_norm(graph: &mut GraphBuilder) -> Value {
    let [x, y] = ["x", "y"].map(|name| graph.input(name, [3, 40]));
    let [gamma, beta] = ["gamma", "beta"].map(|name| graph.parameter(name, [40]));
    let (sum, weights) = (graph.add(x, y), graph.parameter("w", [40, 40]));
    let normed = graph.layer_norm(sum, gamma, beta, 1e-5);
    let projected = graph.matmul(normed, weights);
    graph.add(sum, projected)
}

#[test]
fn a_graph_from_outside_the_crate_is_right() {
    in_process(NVIDIA, "", || {
        let device = kernelmark::open_device("cuda").unwrap();
        let kernel = device.kernel(&KernelChoice::named("tuned", 1)).unwrap();
        for dtype in [DType::F32, DType::F16] {
            for define in [broadcasts_and_transposes, residual_norm] {
                let options = BenchOptions::default();
                let result =
                    kernelmark::check_kernel(&Own(dtype, define), &*device, &*kernel, &options);
                assert_eq!(result.as_ref().unwrap().status, Status::Ok, "{result:?}");
            }
        }
    });
}
