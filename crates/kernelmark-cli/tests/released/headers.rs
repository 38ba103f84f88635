//! Kernel headers as the release read them. C files are run, and the other languages are parsed.

use kernelmark::Status;

use crate::folder::Folder;

#[test]
fn every_key_works_in_c() {
    let folder = Folder::new();
    for (args, case, status) in [
        ("arguments.c saxpy:n=100", "saxpy:n=100", Status::Ok),
        ("arguments.c[STEP=5,KIND=double]@cpu saxpy:n=100", "saxpy:n=100", Status::Ok),
        ("launches.c gemv:k=5,n=7", "gemv:k=5,n=7", Status::Ok),
        ("lookup.c lookup:n=9", "lookup:rows=50,n=9,gain=0.5", Status::Unverified),
        ("lookup_fast.toml lookup:n=9,gain=3", "lookup:rows=50,n=9,gain=3", Status::Ok),
        ("negate.c", "negate:n=16", Status::Ok),
    ] {
        let result = folder.record(&format!("check {args}")).results.remove(0);
        assert_eq!((&*result.case, result.status), (case, status), "{result}");
    }
}

#[test]
fn keys_keep_their_effects() {
    let folder = Folder::new();
    let result = folder.record("check lookup_fast.toml lookup:n=9").results.remove(0);
    assert_eq!((result.flops, result.bytes), (18, 153));
    assert_eq!(result.precision.unwrap().parse(), Ok(kernelmark::Precision::Relative(1e-4)));
    let results = folder.record("check arguments.c saxpy:n={100,101}").results;
    assert_eq!([0, 1].map(|index| results[index].status), [Status::Ok, Status::Skipped]);
    // Each kernel is wrong without the key that it relies on.
    for (file, case, old, new) in [
        ("launches.c", "gemv:k=5,n=7", "// out_init = \"zero\"\n", ""),
        ("negate.c", "", "= -x[i]", "= x[i]"),
        ("lookup_fast.toml", "lookup:n=9", "f32:gain", "f32:gain + 1"),
    ] {
        folder.write(file, &folder.read(file).replace(old, new));
        folder.replay(&[(3, &format!("check {file} {case}"))]);
    }
}

#[test]
fn every_type_and_precision_keeps_its_name() {
    let folder = Folder::new();
    let types = ["f32", "f16", "bf16", "i8", "u8", "i32", "u32", "i64"].map(|name| {
        format!("// tensors.x_{name} = {{ shape = ['n'], dtype = '{name}', range = [0, 9] }}\n")
    });
    for precision in ["'tf32'", "'f16'", "'bf16'", "0.1"] {
        let header = format!(
            "// [kernelmark]\n// pattern = 'own'\n// entry = 'own'\n// args = ['out', 'n']\n\
             // precision = {precision}\n// tensors.out = {{ shape = ['n'] }}\n{}",
            types.concat()
        );
        folder.write("own.c", &header);
        // The eight inputs have 26 bytes to an element between them, and the output has 4.
        assert_eq!(folder.record("list own.c own:n=10").results[0].bytes, 300);
    }
}

#[test]
fn the_other_languages_keep_their_keys_and_devices() {
    const GRID: &str = "grid = ['ceil_div(n, TILE)', 1, 1]";
    const BLOCK: &str = "block = ['TILE']\nshared_bytes = '4 * TILE'";
    const SCALARS: &str = "args = ['x', 'out', 'n', 'f32:alpha']";
    const STRUCTURE: &str = "args = ['x', 'out', ['u32:n', 'f32:alpha']]";
    let template = format!("entry = 'my::saxpy<TILE, dtype>'\nflags = ['-DX']\n{SCALARS}\n{BLOCK}");
    let ready =
        format!("entry = '_Z5saxpy'\nargs = ['x', 'out', 'n', 'f32:alpha', 'null']\n{BLOCK}");
    let launches = format!(
        "{SCALARS}\n{BLOCK}\n[[kernelmark.launch]]\nentry = 'first'\n[[kernelmark.launch]]\n\
         entry = 'second'\nargs = ['out']\ngrid = [1]\nblock = [2, 2, 2]\nshared_bytes = 0"
    );
    let folder = Folder::new();
    folder.write("k.ptx", ".version 8.0\n");
    folder.write("k.cubin", "\x7fELF");
    for (file, device, keys) in [
        ("k.wgsl", "wgpu", format!("entry = 'main'\n{STRUCTURE}")),
        ("k.metal", "metal", format!("entry = 'saxpy'\n{STRUCTURE}\n{BLOCK}")),
        ("k.cu", "cuda", template.clone()),
        ("k.hip", "rocm", template),
        ("launches.cu", "cuda", launches),
        ("ptx.toml", "cuda", format!("source = 'k.ptx'\n{ready}")),
        ("cubin.toml", "cuda", format!("source = 'k.cubin'\n{ready}")),
    ] {
        let header = format!("[kernelmark]\npattern = 'saxpy'\ntune.TILE = [8, 4]\n{GRID}\n{keys}");
        let comment = format!("// {}\n", header.replace('\n', "\n// "));
        folder.write(file, if file.ends_with(".toml") { &header } else { &comment });
        let result = folder.record(&format!("list {file}[TILE=4] saxpy:n=9")).results.remove(0);
        assert_eq!((&*result.device, result.kernel), (device, format!("{file}[TILE=4]")));
    }
}
