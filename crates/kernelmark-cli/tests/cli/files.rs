//! Tables of shapes and tensor files.

use std::fs;

use crate::Folder;

#[test]
fn a_table_saved_by_a_spreadsheet_lists_its_shapes() {
    let folder = Folder::new();
    let utf16: Vec<u8> = "\u{feff}M\tK\tN\tNote\r\n6\t1536\t384\té\r\n"
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    fs::write(folder.path("shapes.csv"), utf16).unwrap();
    assert_eq!(
        folder.stdout("list matmul:dtype=f16 --shapes shapes.csv"),
        "matmul:m=6,n=384,k=1536,dtype=f16\n"
    );
    folder.assert_exits(
        "list softmax --shapes shapes.csv",
        2,
        "shapes.csv: no row names the columns rows, cols",
    );
    folder.assert_exits("list --shapes shapes.csv", 2, "needs a pattern");
    folder.assert_exits(
        "list matmul --shapes shapes.csv --json shapes.csv",
        2,
        "would be overwritten",
    );
}

#[test]
fn a_dump_checks_out_on_another_kernel_until_it_is_tampered_with() {
    let folder = Folder::new();
    for case in ["saxpy:n=33", "ffn:tokens=2,hidden=3,inner=5", "rms_norm:rows=2,cols=4"] {
        folder.stdout(&format!("check {case} --seed 5 --dump deep/t.safetensors"));
        assert_eq!(
            folder.record("check --device cpu --kernel naive --tensors deep/t.safetensors").results
                [0]
            .case,
            case
        );
    }
    let mut bytes = fs::read(folder.path("deep/t.safetensors")).unwrap();
    // The sign of the last input.
    *bytes.last_mut().unwrap() ^= 0x80;
    fs::write(folder.path("tampered.safetensors"), &bytes).unwrap();
    folder.assert_exits(
        "check --device cpu --tensors tampered.safetensors",
        3,
        "differ from the given `out`",
    );
}

#[test]
fn unusable_tensor_files_are_refused_before_anything_runs() {
    let folder = Folder::new();
    folder.stdout("check matmul:m=2,n=3,k=4 --dump t.safetensors");
    let bytes = fs::read(folder.path("t.safetensors")).unwrap();
    for cut in [0, 5, 40, bytes.len() - 1] {
        fs::write(folder.path("cut.safetensors"), &bytes[..cut]).unwrap();
        folder.assert_exits(
            "check --tensors cut.safetensors",
            2,
            "cut.safetensors: it is truncated",
        );
    }
    folder.assert_exits(
        "check matmul:m=2,n=3,k=5 --tensors t.safetensors",
        2,
        "t.safetensors: tensor `a` has the shape [2, 4]",
    );
    folder.assert_exits("check gelu:n=3 --tensors t.safetensors", 2, "needs a tensor called `x`");
    folder.assert_exits(
        "check matmul:m=2,n=3,k=4,dtype=f16 --tensors t.safetensors",
        2,
        "add dtype=f32",
    );
    folder.assert_exits(
        "check --tensors t.safetensors --dump ./t.safetensors",
        2,
        "would be overwritten",
    );
}

/// Writes `t.safetensors`, in which each tensor is one row of these values.
fn save(folder: &Folder, tensors: &[(&str, &[f32])]) {
    let (mut header, mut data) = (serde_json::json!({}), Vec::new());
    for (name, values) in tensors {
        let start = data.len();
        data.extend(values.iter().flat_map(|value| value.to_le_bytes()));
        header[name] = serde_json::json!({
            "dtype": "F32", "shape": [values.len()], "data_offsets": [start, data.len()]
        });
    }
    let header = header.to_string().into_bytes();
    let bytes = [&(header.len() as u64).to_le_bytes()[..], &header, &data].concat();
    fs::write(folder.path("t.safetensors"), bytes).unwrap();
}

#[test]
fn a_tensor_that_the_case_does_not_use_is_named() {
    let folder = Folder::new();
    let (zeros, sevens): (&[f32], &[f32]) = (&[0.0; 2], &[7.0; 2]);
    let [gelu, saxpy] = ["gelu", "saxpy"]
        .map(|name| format!("check {name}:n=2 --device cpu --tensors t.safetensors"));

    save(&folder, &[("x", zeros), ("mask", zeros), ("output", sevens)]);
    folder.assert_exits(&gelu, 2, "no tensor called `output`");
    folder.assert_exits(&gelu, 2, "call it `out`");
    save(&folder, &[("x", zeros), ("out", sevens), ("before", zeros)]);
    folder.assert_exits(&saxpy, 2, "`out_before`");

    save(&folder, &[("x", zeros), ("out", zeros), ("y", sevens), ("z", &[1.0])]);
    folder.assert_exits(&gelu, 0, "warning: t.safetensors: ignoring `y`, `z`");
    save(&folder, &[("x", zeros), ("out", zeros), ("out_before", zeros)]);
    assert!(!folder.outcome(&saxpy).1.contains("ignoring"));

    // A header's file is held to the same.
    save(&folder, &[("x", zeros), ("result", sevens)]);
    let header = "source = 'k.c'\npattern = 'copy'\nentry = 'copy'\nargs = ['x', 'out']
        tensors.x = { shape = ['n'] }\ntensors.out = { shape = ['n'] }\nexpected = 't.safetensors'";
    fs::write(folder.path("k.toml"), header).unwrap();
    fs::write(folder.path("k.c"), "void copy(float *x, float *out) {}").unwrap();
    folder.assert_exits("check k.toml copy:n=2", 2, "no tensor called `result`");
}

#[test]
fn a_file_that_is_not_ours_is_never_overwritten() {
    let folder = Folder::new();
    fs::write(folder.path("notes"), "my notes").unwrap();
    for flag in ["json", "markdown", "dump"] {
        folder.assert_exits(
            &format!("check gelu:n=3 --device cpu --{flag} notes"),
            2,
            "notes exists",
        );
        folder.assert_exits(
            &format!("check gelu:n=3 --device cpu --{flag} notes/inside"),
            2,
            "cannot",
        );
    }
    assert_eq!(fs::read_to_string(folder.path("notes")).unwrap(), "my notes");
}
