//! Tells the library how it was compiled, for the record and for the warning about debug builds.

use std::env;
use std::process::Command;

fn main() {
    let compiler =
        Command::new(env::var_os("RUSTC").unwrap_or("rustc".into())).arg("--version").output();
    let compiler = compiler.map(|output| String::from_utf8_lossy(&output.stdout).trim().to_owned());
    println!("cargo::rustc-env=KERNELMARK_COMPILER={}", compiler.unwrap_or_default());
    println!("cargo::rustc-env=KERNELMARK_OPT_LEVEL={}", env::var("OPT_LEVEL").unwrap_or_default());
    println!("cargo::rerun-if-changed=build.rs");
}
