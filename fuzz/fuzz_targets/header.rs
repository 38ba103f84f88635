//! Any text as a kernel file: its header, its expressions, and its tunables put into its source.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let text = String::from_utf8_lossy(bytes);
    // The first line names the language and gives the case's keys.
    let (first, text) = text.split_once('\n').unwrap_or(("c", &text));
    let (extension, keys) = first.split_once(' ').unwrap_or((first, ""));
    if keys.len() < 60 && !keys.contains("..") {
        _ = kernelmark::files::rehearse(text, extension, keys);
    }
});
