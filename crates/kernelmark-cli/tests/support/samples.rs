//! The sample kernel files in `tests/kernels`, each of which names a case to try.

use std::path::{Path, PathBuf};

pub struct Sample {
    pub path: PathBuf,
    pub name: String,
    pub case: String,
}

/// Those in `folder` that have one of these extensions.
pub fn samples(folder: &str, extensions: &[&str]) -> Vec<Sample> {
    // The tests may have been carried to a machine with a GPU.
    let usual = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/kernels");
    let folder = std::env::var_os("KERNELMARK_SAMPLES").map_or(usual, PathBuf::from).join(folder);
    let paths = folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
    let chosen =
        paths.filter(|path| extensions.iter().any(|wanted| path.extension().unwrap() == *wanted));
    let sample = |path: PathBuf| {
        let text = std::fs::read_to_string(&path).unwrap();
        let case = text.split_once("Try on: ").unwrap().1.lines().next().unwrap().to_owned();
        Sample { name: path.file_stem().unwrap().to_str().unwrap().to_owned(), path, case }
    };
    let all: Vec<Sample> = chosen.map(sample).collect();
    assert!(!all.is_empty());
    all
}

/// For each starter file, cases that reach every branch and fit no block.
pub const STARTERS: [(&str, &str); 14] = [
    ("saxpy", "saxpy:n=131,alpha=-0.5"),
    ("matmul", "matmul:m=5,n=7,k=19,batch=2,ta={0,1},tb=1 matmul:m=5,n=7,k=19"),
    ("gemv", "gemv:k=19,n=67"),
    ("softmax", "softmax:rows=3,cols=67"),
    ("layer_norm", "layer_norm:rows=3,cols=67"),
    ("rms_norm", "rms_norm:rows=3,cols=67"),
    ("gelu", "gelu:n=1031,tanh={0,1}"),
    ("glu", "glu:n=1031,gelu={0,1}"),
    ("matmul_bias_relu", "matmul_bias_relu:m=5,n=7,k=19"),
    ("ffn", "ffn:tokens=3,hidden=10,inner=19"),
    ("ffn:gated=1", "ffn:tokens=3,hidden=10,inner=19,gated=1"),
    ("attention", "attention:heads=4,kv_heads=2,q_len=3,kv_len=9,dim=5,batch=2,causal={0,1}"),
    ("attention_block", "attention_block:tokens=5,hidden=12,heads=3"),
    ("linear", "linear:m=3,n=5,k=7"),
];
