//! Any bytes as the header of a GGUF file.

#![no_main]

#[allow(dead_code, reason = "only the command looks at what was read")]
#[path = "../../crates/kernelmark-cli/src/model/gguf_header.rs"]
mod gguf_header;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    // A real file goes on far past its header.
    for len in [bytes.len() as u64, u64::MAX] {
        _ = gguf_header::Header::read(bytes, len);
    }
});
