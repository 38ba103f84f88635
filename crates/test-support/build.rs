//! Builds `src/clock.c` as a library that the tests preload.

use std::env;
use std::process::Command;

fn main() {
    println!("cargo::rerun-if-changed=src/clock.c");
    if env::var("CARGO_CFG_TARGET_OS").is_ok_and(|os| os == "linux") {
        // Rust needs `cc` to link on Linux, so this asks nothing more of the machine.
        let status = Command::new("cc")
            .args("-O2 -Wall -Wextra -shared -fPIC -ftls-model=initial-exec src/clock.c".split(' '))
            .args(["-ldl", "-o", &format!("{}/clock.so", env::var("OUT_DIR").unwrap())])
            .status();
        assert!(status.is_ok_and(|status| status.success()), "cc could not build src/clock.c");
    }
}
