//! NumPy's `.npy` and `.npz` files, read as the `.safetensors` file that would hold the same.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::{Path, PathBuf};

use kernelmark_core::input::TENSORS;
use kernelmark_core::{Error, Result};
use npyz::{Endianness, NpyHeader, Order, TypeChar};
use safetensors::Dtype;
use safetensors::tensor::TensorView;

use super::language::has_extension;

const ARRAY_START: &[u8] = b"\x93NUMPY";
const ARCHIVE_START: &[u8] = b"PK";

struct Array {
    name: String,
    dtype: Dtype,
    shape: Vec<usize>,
    /// Row-major and little-endian.
    bytes: Vec<u8>,
}

/// Whether `path` is for this module: a file of NumPy's, a folder of them, or `NAME=FILE`.
pub fn is_numpy(path: &Path) -> bool {
    has_extension(path, "npy") || has_extension(path, "npz") || path.is_dir() || {
        let start = if path.is_file() { start_of(path).unwrap_or_default() } else { Vec::new() };
        start == ARRAY_START || start.starts_with(b"PK\x03\x04")
    }
}

fn start_of(path: &Path) -> io::Result<Vec<u8>> {
    let mut start = Vec::new();
    File::open(path)?.take(ARRAY_START.len() as u64).read_to_end(&mut start).map(|_| start)
}

pub fn as_safetensors(paths: &[PathBuf]) -> Result<Vec<u8>> {
    let mut arrays: Vec<Array> = Vec::new();
    for path in paths {
        for array in read(path)? {
            if arrays.iter().any(|earlier| earlier.name == array.name) {
                return Err(Error::invalid(format!(
                    "there are two arrays called `{}`",
                    array.name
                ))
                .at(path.display())
                .with_help("name each as in `--tensors x=first.npy`"));
            }
            arrays.push(array);
        }
    }
    let views = arrays
        .iter()
        .map(|it| Ok((&it.name, TensorView::new(it.dtype, it.shape.clone(), &it.bytes)?)));
    let joined =
        views.collect::<Result<Vec<_>, _>>().and_then(|views| safetensors::serialize(views, None));
    joined.map_err(|error| Error::invalid("the arrays cannot be used").because(error))
}

fn read(given: &Path) -> Result<Vec<Array>> {
    let named = given.to_str().and_then(|text| text.split_once('=')).filter(|_| !given.exists());
    let stem = given.file_stem().unwrap_or_default().to_string_lossy();
    let (name, path) = named.map_or((&*stem, given), |(name, path)| (name, Path::new(path)));
    let cannot = |error| {
        Error::invalid(format!("cannot read {}", path.display()))
            .because(error)
            .with_help("check the path")
    };
    let arrays = if path.is_dir() {
        let mut files: Vec<_> =
            path.read_dir().map_err(cannot)?.flatten().map(|it| it.path()).collect();
        files.retain(|file| has_extension(file, "npy") && file.is_file());
        files.sort();
        files
            .iter()
            .map(|file| read(file))
            .collect::<Result<Vec<_>>>()?
            .into_iter()
            .flatten()
            .collect()
    } else {
        TENSORS.admit(path, path.metadata().map_err(cannot)?.len())?;
        let file = BufReader::new(File::open(path).map_err(cannot)?);
        match start_of(path).map_err(cannot)?.starts_with(ARCHIVE_START) {
            true => archive(file, path)?,
            false => vec![array(name, file, path).map_err(|error| error.at(path.display()))?],
        }
    };
    if arrays.is_empty() {
        return Err(Error::invalid("it holds no NumPy array").at(path.display()).with_help(
            "save them with numpy.save or numpy.savez; kernelmark cannot read torch.save's files",
        ));
    }
    Ok(arrays)
}

fn damaged(error: impl std::error::Error + Send + Sync + 'static) -> Error {
    Error::invalid("it is cut short, or is not a file of NumPy's")
        .because(error)
        .with_help("copy it again, or save it with numpy.save or numpy.savez")
}

fn archive(file: BufReader<File>, path: &Path) -> Result<Vec<Array>> {
    let damaged = |error| damaged(error).at(path.display());
    let mut archive = zip::ZipArchive::new(file).map_err(damaged)?;
    let unpacked = archive.decompressed_size().unwrap_or(0);
    TENSORS.admit(path, unpacked.try_into().unwrap_or(u64::MAX))?;
    let mut arrays = Vec::new();
    for index in 0..archive.len() {
        let member = archive.by_index(index).map_err(damaged)?;
        let name = member.enclosed_name().filter(|name| has_extension(name, "npy"));
        let Some(name) = name.as_ref().and_then(|name| name.file_stem()?.to_str()) else {
            continue;
        };
        let place = format!("{}: `{name}`", path.display());
        arrays.push(array(name, member, path).map_err(|error| error.at(place))?);
    }
    Ok(arrays)
}

fn array(name: &str, mut reader: impl Read, path: &Path) -> Result<Array> {
    let header = NpyHeader::from_reader(&mut reader).map_err(damaged)?;
    let unusable = || {
        Error::invalid(format!(
            "its elements are {}, and not plain numbers",
            header.dtype().descr()
        ))
        .with_help("save only arrays of floats or integers; bf16 needs a .safetensors file")
    };
    let npyz::DType::Plain(kind) = header.dtype() else { return Err(unusable()) };
    let size = kind.size_field() as usize;
    let letter = match kind.type_char() {
        TypeChar::Float => 'F',
        TypeChar::Int => 'I',
        TypeChar::Uint | TypeChar::Bool => 'U',
        _ => return Err(unusable()),
    };
    let dtype =
        serde_json::from_value(format!("{letter}{}", 8 * size).into()).map_err(|_| unusable())?;
    let wanted = header.shape().iter().fold(size as u64, |bytes, side| bytes.saturating_mul(*side));
    TENSORS.admit(path, wanted)?;
    let mut bytes = Vec::new();
    // Reading on to its end is what makes an archive verify its checksum.
    reader.take(wanted + 1).read_to_end(&mut bytes).map_err(damaged)?;
    if bytes.len() as u64 != wanted {
        let (cause, help) = match (bytes.len() as u64) < wanted {
            true => ("it is cut short", "copy or save it again"),
            false => ("more follows its first array", "save several arrays with numpy.savez"),
        };
        return Err(Error::invalid(cause).with_help(help));
    }
    if kind.endianness() == Endianness::Big {
        bytes.chunks_mut(size).for_each(<[u8]>::reverse);
    }
    let shape: Vec<usize> = header.shape().iter().map(|side| *side as usize).collect();
    if header.order() == Order::Fortran {
        bytes = row_major(&bytes, size, &shape, header.strides());
    }
    Ok(Array { name: name.to_owned(), dtype, shape, bytes })
}

/// NumPy saves a transposed array as it lies in memory.
fn row_major(bytes: &[u8], size: usize, shape: &[usize], strides: &[u64]) -> Vec<u8> {
    let element = |index: usize| {
        let sides = shape.iter().zip(strides).rev();
        let (_, at) = sides.fold((index, 0), |(rest, at), (side, stride)| {
            (rest / side, at + rest % side * *stride as usize)
        });
        &bytes[at * size..][..size]
    };
    (0..bytes.len() / size).flat_map(element).copied().collect()
}
