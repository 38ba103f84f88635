//! Tensors in `.safetensors` files.

use std::fs;
use std::path::{Path, PathBuf};

use kernelmark_core::rig::name_before;
use kernelmark_core::{DType, Error, Problem, Result, Role, Tensor};
use safetensors::tensor::{Metadata, TensorView};
use safetensors::{Dtype, SafeTensorError, SafeTensors};

const DTYPES: [(DType, Dtype); 8] = [
    (DType::F32, Dtype::F32),
    (DType::F16, Dtype::F16),
    (DType::BF16, Dtype::BF16),
    (DType::I8, Dtype::I8),
    (DType::U8, Dtype::U8),
    (DType::I32, Dtype::I32),
    (DType::U32, Dtype::U32),
    (DType::I64, Dtype::I64),
];
/// The metadata by which a dump is known, and so may be replaced by another.
const PRODUCER: (&str, &str) = ("producer", "kernelmark");

pub struct TensorFile {
    path: PathBuf,
    bytes: Vec<u8>,
    data_start: usize,
    header: Metadata,
}

impl TensorFile {
    pub fn read(path: &Path) -> Result<Self> {
        let bytes = fs::read(path)
            .map_err(|error| Error::invalid(format!("cannot read {}: {error}", path.display())))?;
        let (header_len, header) = SafeTensors::read_metadata(&bytes).map_err(|error| {
            let starts_well = bytes.get(8).is_none_or(|byte| *byte == b'{');
            match error {
                SafeTensorError::HeaderTooSmall
                | SafeTensorError::InvalidHeaderLength
                | SafeTensorError::MetadataIncompleteBuffer
                    if starts_well =>
                {
                    Error::invalid(format!(
                        "it is truncated: its {} bytes are not what its header describes",
                        bytes.len()
                    ))
                    .with_help("copy or save it again")
                }
                error => Error::invalid(format!("not a safetensors file: {error}"))
                    .with_help("--dump writes an example"),
            }
            .at(path.display())
        })?;
        Ok(Self { path: path.to_owned(), bytes, data_start: size_of::<u64>() + header_len, header })
    }

    fn metadata(&self, key: &str) -> Option<&str> {
        self.header.metadata().as_ref()?.get(key).map(String::as_str)
    }

    /// The one case that the user gave, or else the one that the file names.
    pub fn case(&self, texts: &[String]) -> Result<String> {
        let own = self
            .metadata("case")
            .filter(|own| texts.iter().all(|pattern| own.split(':').next() == Some(pattern)));
        match (own, texts) {
            (Some(own), _) => Ok(own.to_owned()),
            (None, [text]) => Ok(text.clone()),
            (None, _) => Err(Error::invalid(format!(
                "{} holds the tensors of one case, and does not say which",
                self.path.display()
            ))
            .with_help("give exactly one, such as matmul:m=2,n=3,k=4")),
        }
    }

    pub fn bind(&self, problem: &mut Problem) -> Result<()> {
        let has = |name: &str| self.header.info(name).is_some();
        let bound = problem.tensors().to_vec().into_iter().try_for_each(|spec| {
            let tensor = |name: &str| self.tensor(name, spec.dtype);
            let (name, before) = (&spec.name, name_before(&spec.name));
            match spec.role {
                Role::Output if has(name) => problem.expect(name, tensor(name)?),
                Role::Output => Ok(()),
                Role::InOut if has(&before) => {
                    problem.bind(name, tensor(&before)?)?;
                    if has(name) { problem.expect(name, tensor(name)?) } else { Ok(()) }
                }
                _ => problem.bind(name, tensor(name)?),
            }
        });
        bound.map_err(|error| error.at(self.path.display()))
    }

    fn tensor(&self, name: &str, wanted: DType) -> Result<Tensor> {
        let info = self.header.info(name).ok_or_else(|| {
            Error::invalid(format!("the case needs a tensor called `{name}`"))
                .with_help(format!("the file has: {}", self.header.offset_keys().join(", ")))
        })?;
        let found = DTYPES.iter().find(|pair| pair.1 == info.dtype).map(|pair| pair.0);
        if found != Some(wanted) {
            let is_pattern_type = |found: &DType| !found.is_integer() && !wanted.is_integer();
            let help =
                found.filter(is_pattern_type).map_or(format!("save it as {wanted}"), |found| {
                    format!("add dtype={found} to the case")
                });
            return Err(Error::invalid(format!(
                "tensor `{name}` is {}, but the case is {wanted}",
                info.dtype
            ))
            .with_help(help));
        }
        let (start, end) = info.data_offsets;
        Tensor::from_bytes(info.shape.clone(), wanted, &self.bytes[self.data_start..][start..end])
            .map_err(|error| error.at(format!("tensor `{name}`")))
    }
}

fn cannot_write(path: &Path, error: impl std::fmt::Display) -> Error {
    Error::invalid(format!("cannot write {}: {error}", path.display()))
}

/// Finds out before anything runs whether a dump can go to `path` and lose nothing.
pub fn ensure_dump_is_writable(path: &Path) -> Result<()> {
    let is_dump =
        || TensorFile::read(path).is_ok_and(|file| file.metadata(PRODUCER.0) == Some(PRODUCER.1));
    match path.metadata() {
        Ok(file) if file.is_file() && (file.len() == 0 || is_dump()) => Ok(()),
        Ok(_) => {
            Err(Error::invalid(format!("{} exists, and is not an earlier dump", path.display()))
                .with_help("choose another file"))
        }
        Err(_) => {
            let folder = path.parent().map_or(Ok(()), fs::create_dir_all);
            folder
                .and_then(|()| fs::write(path, []))
                .and_then(|()| fs::remove_file(path))
                .map_err(|error| cannot_write(path, error))
        }
    }
}

pub(super) fn write(path: &Path, case: &str, tensors: &[(String, Tensor)]) -> Result<()> {
    let contents: Vec<_> = tensors.iter().map(|(_, tensor)| tensor.bytes()).collect();
    let views = tensors.iter().zip(&contents).map(|((name, tensor), bytes)| {
        let dtype = DTYPES
            .iter()
            .find(|pair| pair.0 == tensor.dtype())
            .ok_or_else(|| cannot_write(path, tensor.dtype()))?;
        Ok((
            name,
            TensorView::new(dtype.1, tensor.shape().to_vec(), bytes)
                .map_err(|error| cannot_write(path, error))?,
        ))
    });
    let metadata =
        [("case", case), PRODUCER].map(|(key, value)| (key.to_owned(), value.to_owned()));
    let bytes = safetensors::serialize(views.collect::<Result<Vec<_>>>()?, Some(metadata.into()))
        .map_err(|error| cannot_write(path, error))?;
    fs::write(path, bytes).map_err(|error| cannot_write(path, error))
}
