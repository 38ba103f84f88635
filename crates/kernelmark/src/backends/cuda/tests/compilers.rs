//! Every kernel that the backend can ask for, under the real NVRTC and hiprtc.

use std::collections::BTreeSet;

use kernelmark_core::graph::Graph;
use kernelmark_core::patterns::parse_cases;
use kernelmark_core::{DType, ErrorKind, ToProblem};

use super::{skip, toolkits};
use crate::backends::cuda::ceiling::UNITS;
use crate::backends::cuda::compiler::{Binary, Compiler, EVICT, HOLD, OPERATIONS, PROBES, Source};
use crate::backends::cuda::launcher::OVERHEAD;
use crate::backends::cuda::lower::Schedule;
use crate::backends::cuda::vendor::Vendor;

const NEWEST_DRIVER: [i32; 2] = [99, 0];

/// The instantiations that shapes on both sides of every threshold lead to.
fn every_instance(dtype: DType, has_mma: bool) -> Vec<String> {
    let cases = [
        "matmul:m={1,5,8,2048},n={1,8,9,2048},k={8,9},ta={0,1},tb={0,1}",
        "attention:q_len={1,8,2048},kv_len={2048,2049},dim={8,9,128,256}",
        "attention_block:tokens=8,hidden={16,18},heads=2",
        "softmax:rows=1,cols={8,9}",
        "layer_norm:rows=1,cols={8,9}",
        "glu:n=8",
        "saxpy:n=8",
    ];
    let cases = parse_cases(&cases.map(|case| format!("{case},dtype={dtype}"))).unwrap();
    let graph_of = |case: &dyn ToProblem| case.to_problem().unwrap().graph().unwrap().clone();
    // What no built-in pattern has.
    let add_norm_transpose = |cols: usize| {
        let mut graph = Graph::builder(dtype);
        let (x, gamma) = (graph.input("x", [2, cols]), graph.input("gamma", [cols]));
        let x = graph.add(x, x);
        let x = graph.rms_norm(x, gamma, 1e-5);
        let x = graph.transpose(x, 0, 1);
        graph.finish(x).unwrap()
    };
    let graphs = cases.iter().map(|case| graph_of(case)).chain([8, 9].map(add_norm_transpose));
    let mut instances = BTreeSet::new();
    for graph in graphs {
        for fuses in [true, false] {
            let schedule = Schedule::new(&graph, fuses, 108, has_mma).unwrap();
            instances.extend(schedule.kernels().into_iter().map(str::to_owned));
        }
    }
    instances.into_iter().collect()
}

#[test]
fn the_shapes_reach_every_kernel_of_the_source() {
    let declared =
        regex_lite::Regex::new(r"__global__ void(?: __launch_bounds__\(.*?\))?\s(\w+)\(");
    let declared: BTreeSet<&str> =
        declared.unwrap().captures_iter(OPERATIONS.text).map(|c| c.extract::<1>().1[0]).collect();
    let instances = every_instance(DType::F16, true);
    let reached = instances.iter().filter_map(|instance| instance.split('<').next()).collect();
    assert_eq!(declared, reached);
    assert_eq!(declared.len(), OPERATIONS.text.matches("__global__").count());
}

pub fn compiler(vendor: Vendor, architecture: [i32; 2], options: &[&str]) -> Option<Compiler> {
    let tool = if vendor == Vendor::Nvidia { "nvrtc" } else { "hiprtc" };
    toolkits(tool)?;
    let found = Compiler::find(vendor, NEWEST_DRIVER, architecture);
    let mut compiler = found.map_err(|error| skip(tool, error.message())).ok()?;
    compiler.options.extend(options.iter().map(|option| (*option).to_owned()));
    Some(compiler)
}

/// `pattern` finds each kernel and its bytes of local memory in the compiler's log. Spills go
/// there, and so do arrays that could not be kept in registers.
fn assert_all_in_registers(binary: &Binary, kernels: usize, pattern: &str) {
    assert!(binary.image.starts_with(b"\x7fELF"));
    let pattern = regex_lite::Regex::new(pattern).unwrap();
    let reports: Vec<_> = pattern.captures_iter(&binary.log).map(|c| c.extract::<2>().1).collect();
    assert!(reports.len() >= kernels, "{} reports in {}", reports.len(), binary.log);
    let spilling: Vec<_> = reports.iter().filter(|[_, bytes]| *bytes != "0").collect();
    assert!(spilling.is_empty(), "{spilling:?}");
}

fn compile_everything(compiler: &Compiler, local_memory: &str, units: &[&str]) {
    let of_type = |dtype| every_instance(dtype, units.contains(&"mma_bf16"));
    let instances: Vec<_> = [DType::F32, DType::F16, DType::BF16].map(of_type).concat();
    let instances: Vec<&str> = instances.iter().map(String::as_str).collect();
    let binary = compiler.compile(&OPERATIONS, &instances).unwrap();
    assert_all_in_registers(&binary, instances.len(), local_memory);
    for source in [HOLD, EVICT] {
        assert_all_in_registers(&compiler.compile(&source, &[]).unwrap(), 1, local_memory);
    }
    let overhead = ["empty<float>", "count<float>", "tag<18446744073709551615ull>", "saxpy<float>"];
    assert_all_in_registers(&compiler.compile(&OVERHEAD, &overhead).unwrap(), 4, local_memory);
    compile_probes(compiler, local_memory, units);
    eprintln!("{} kernels with {:?}", instances.len(), compiler.options);
}

fn compile_probes(compiler: &Compiler, local_memory: &str, units: &[&str]) {
    let probes = compiler.compile(&PROBES, &[]).unwrap();
    assert_all_in_registers(&probes, units.len() + 2, local_memory);
    let is_defined = |symbol: &&std::ffi::CStr| {
        let entry = [b"\0", symbol.to_bytes_with_nul()].concat();
        probes.image.windows(entry.len()).any(|window| window == entry)
    };
    let defined = UNITS.iter().map(|unit| unit.symbol).filter(is_defined);
    assert_eq!(defined.map(|symbol| symbol.to_str().unwrap()).collect::<Vec<_>>(), units);
}

const STACK_FRAME: &str = r"Function properties for (\w+)\s[^\n]*?(\d+) bytes stack frame";
const AMPERE: &[&str] =
    &["fma_f32", "fma_f64", "fma_f16x2", "fma_bf16x2", "mma_tf32", "mma_f16", "mma_bf16"];

fn nvrtc(architecture: [i32; 2]) -> Option<Compiler> {
    compiler(Vendor::Nvidia, architecture, &["--ptxas-options=-v"])
}

#[test]
fn nvrtc_compiles_everything_for_sm_80_with_no_spills() {
    nvrtc([8, 0]).inspect(|nvrtc| compile_everything(nvrtc, STACK_FRAME, AMPERE));
}

#[test]
fn nvrtc_compiles_everything_for_sm_90_with_no_spills() {
    nvrtc([9, 0]).inspect(|nvrtc| compile_everything(nvrtc, STACK_FRAME, AMPERE));
}

#[test]
fn nvrtc_compiles_the_probes_for_older_and_newer_cards() {
    let turing = ["fma_f32", "fma_f64", "fma_f16x2", "mma_f16_k8"];
    nvrtc([7, 5]).inspect(|nvrtc| compile_probes(nvrtc, STACK_FRAME, &turing));
    nvrtc([12, 0]).inspect(|nvrtc| compile_probes(nvrtc, STACK_FRAME, AMPERE));
}

#[test]
fn a_kernel_may_use_every_instruction_of_its_card() {
    let text = r#"__global__ void fence() { asm volatile("wgmma.fence.sync.aligned;"); }"#;
    let Some(nvrtc) = nvrtc([9, 0]) else { return };
    let binary = nvrtc.compile(&Source { name: "fence.cu", text }, &[]).unwrap();
    assert!(binary.image.starts_with(b"\x7fELF"));
}

#[test]
fn a_card_newer_than_nvrtc_gets_ptx() {
    let Some(nvrtc) = compiler(Vendor::Nvidia, [40, 0], &[]) else { return };
    let binary = nvrtc.compile(&OPERATIONS, &["axpy<f16>"]).unwrap();
    let entry = format!(".entry {}(", binary.symbols[0].to_str().unwrap());
    assert!(String::from_utf8(binary.image).unwrap().contains(&entry));
}

#[test]
fn an_nvrtc_that_does_not_suit_the_driver_or_the_card_is_refused() {
    let Some(_) = nvrtc([8, 0]) else { return };
    let refusal = |driver, card| Compiler::find(Vendor::Nvidia, driver, card).err().unwrap();
    assert!(refusal([11, 8], [8, 0]).message().ends_with("too new for a CUDA 11.8 driver"));
    assert!(refusal(NEWEST_DRIVER, [3, 0]).message().ends_with("has dropped sm_30"));
}

#[test]
fn a_compile_error_names_its_line() {
    let source = Source { name: "typo.cu", text: "\n__global__ void typo() { missing = 1; }" };
    for compiler in [nvrtc([8, 0]), hiprtc("gfx90a")].into_iter().flatten() {
        let error = compiler.compile(&source, &[]).err().unwrap();
        let has_place = ["typo.cu(2)", "typo.cu:2"].iter().any(|at| error.message().contains(at));
        assert!(error.kind() == ErrorKind::Failed && has_place, "{error}");
    }
}

const SCRATCH: &str = r"(?s)Function Name: (\w+).*?ScratchSize \[bytes/lane\]: (\d+)";

fn hiprtc(architecture: &str) -> Option<Compiler> {
    let target = format!("--offload-arch={architecture}");
    compiler(Vendor::Amd, [0; 2], &[&target, "-Rpass-analysis=kernel-resource-usage"])
}

const CDNA: &[&str] = &["fma_f32", "fma_f64", "fma_f16x2", "mfma_f32", "mfma_f16", "mfma_bf16"];

#[test]
fn hiprtc_compiles_everything_for_gfx90a_with_no_spills() {
    hiprtc("gfx90a").inspect(|hiprtc| compile_everything(hiprtc, SCRATCH, CDNA));
}

#[test]
fn hiprtc_compiles_everything_for_gfx1030_with_no_spills() {
    hiprtc("gfx1030").inspect(|hiprtc| compile_everything(hiprtc, SCRATCH, &CDNA[..3]));
}

#[test]
fn hiprtc_compiles_the_probes_for_newer_cards() {
    let rdna3 = ["fma_f32", "fma_f64", "fma_f16x2", "wmma_f16", "wmma_bf16"];
    hiprtc("gfx942").inspect(|hiprtc| compile_probes(hiprtc, SCRATCH, CDNA));
    hiprtc("gfx1100").inspect(|hiprtc| compile_probes(hiprtc, SCRATCH, &rdna3));
}
