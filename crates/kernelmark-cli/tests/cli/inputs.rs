//! Input files: NumPy's arrays, and the limit on each kind.

use std::fs::{self, File};
use std::io::Write;

use super::Folder;

/// A `.npy` file of version 1.
fn npy(descr: &str, is_fortran: bool, shape: &str, data: &[u8]) -> Vec<u8> {
    let order = if is_fortran { "True" } else { "False" };
    let header =
        format!("{{'descr': '{descr}', 'fortran_order': {order}, 'shape': ({shape}), }}\n");
    [b"\x93NUMPY\x01\x00", &(header.len() as u16).to_le_bytes()[..], header.as_bytes(), data]
        .concat()
}

fn floats(shape: &str, values: &[f32]) -> Vec<u8> {
    npy("<f4", false, shape, &values.iter().flat_map(|it| it.to_le_bytes()).collect::<Vec<_>>())
}

/// With the operands of a product, of which `b` is saved by columns and big-endian.
fn with_arrays(out: [f32; 3]) -> Folder {
    let (folder, b) = (Folder::new(), [1f32, 4.0, 2.0, 5.0, 3.0, 6.0].map(f32::to_be_bytes));
    let mut archive = zip::ZipWriter::new(File::create(folder.path("all.NPZ")).unwrap());
    fs::create_dir(folder.path("each")).unwrap();
    for (name, bytes) in [
        ("a.npy", floats("1, 2", &[1.0, 10.0])),
        ("b.npy", npy(">f4", true, "2, 3", b.as_flattened())),
        ("out.npy", floats("1, 3", &out)),
    ] {
        archive.start_file(name, zip::write::SimpleFileOptions::default()).unwrap();
        archive.write_all(&bytes).unwrap();
        fs::write(folder.path("each").join(name), bytes).unwrap();
    }
    archive.finish().unwrap();
    folder
}

#[test]
fn numpys_files_give_the_case_its_sizes_its_inputs_and_its_answer() {
    for (out, code, words) in [
        ([41.0, 52.0, 63.0], 0, "matmul:m=1,n=3,k=2"),
        ([41.0, 52.0, 64.0], 3, "differ from the given `out`"),
    ] {
        let folder = with_arrays(out);
        for files in ["all.NPZ", "each", "each/a.npy --tensors B=each/b.npy --tensors each/out.npy"]
        {
            folder.assert_exits(
                &format!("check matmul --device cpu --tensors {files}"),
                code,
                words,
            );
        }
    }
}

#[test]
fn an_array_that_cannot_be_used_is_told_why() {
    let folder = with_arrays([0.0; 3]);
    let (whole, archive) = (floats("4,", &[1.0; 4]), fs::read(folder.path("all.NPZ")).unwrap());
    for (bytes, words) in [
        (&whole[..whole.len() - 1], "x.npy: it is cut short"),
        (&whole[..20], "x.npy: it is cut short, or is not a file of NumPy's"),
        (&archive[..archive.len() / 2], "x.npy: it is cut short, or"),
        (&whole.repeat(2), "more follows its first array"),
        (&npy("<f8", false, "4,", &[0; 32]), "tensor `x` is F64, but the case is f32"),
        (&npy("|O", false, "4,", &[]), "and not plain numbers"),
        (
            &npy("<f4", false, "1000000, 1000000", &[]),
            "the limit for a file of tensors, which is 16.0 GiB",
        ),
    ] {
        fs::write(folder.path("x.npy"), bytes).unwrap();
        folder.assert_exits("check gelu:n=4 --device cpu --tensors x.npy", 2, words);
    }
    folder.assert_exits(
        "check gelu:n=2 --device cpu --tensors each/a.npy",
        2,
        "--tensors x=FILE.npy",
    );
    folder.assert_exits(
        "check softmax --device cpu --tensors each/a.npy",
        2,
        "it has `a` [1, 2], but softmax has `x` [rows, cols], `out` [rows, cols]",
    );
}

#[test]
fn each_kind_of_file_is_refused_past_its_limit_without_being_read() {
    let folder = Folder::new();
    folder.stdout("new matmul k.wgsl");
    for (file, mebibytes, command) in [
        ("big.c", 256, "check big.c"),
        ("big.csv", 64, "list matmul --shapes big.csv"),
        ("config.json", 64, "list --model config.json"),
        ("big.safetensors", 16 << 10, "check --tensors big.safetensors"),
        ("big.npz", 16 << 10, "check gelu --tensors big.npz"),
        ("big.json", 4 << 10, "report big.json"),
        ("winners.json", 256, "check k.wgsl --winners winners.json"),
    ] {
        // A file of holes takes no room.
        File::create(folder.path(file)).unwrap().set_len((mebibytes << 20) + 1).unwrap();
        folder.assert_exits(command, 2, &format!("{file}: it is larger than the limit for"));
    }
}

#[test]
fn control_characters_in_what_was_typed_stay_text() {
    let folder = Folder::new();
    for command in [
        "--\x1b[2J",
        "run --\x1b]0;x\x07",
        "check \x1b[2Jk.c",
        "list matmul:m=\x1b[2J",
        "new \x1b[2J k.c",
    ] {
        let (_, text) = folder.outcome(command);
        assert!(!text.contains(['\x1b', '\x07']) && text.contains('\u{fffd}'), "{text:?}");
    }
}
