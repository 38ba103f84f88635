//! Tensors in files, as the contents of a case.

use std::fs;
use std::path::{Path, PathBuf};

use kernelmark_core::patterns::{Key, Kind, find};
use kernelmark_core::rig::name_before;
use kernelmark_core::{Case, DType, Error, Problem, Result, Role, Tensor, ToProblem, input};
use safetensors::tensor::{Metadata, TensorInfo, TensorView};
use safetensors::{Dtype, SafeTensorError, SafeTensors};

use super::numpy;

/// The metadata by which a dump is known, and so may be replaced by another.
const PRODUCER: (&str, &str) = ("producer", "kernelmark");
/// The key of the metadata that a dump has if its call failed the check.
const FAILURE: &str = "failure";

pub struct TensorFile {
    /// The paths that it was read from.
    name: String,
    is_numpy: bool,
    bytes: Vec<u8>,
    data_start: usize,
    header: Metadata,
}

impl TensorFile {
    /// Reads one `.safetensors` file, or any number of NumPy's.
    pub fn read(paths: &[PathBuf]) -> Result<Self> {
        let name =
            paths.iter().map(|path| path.display().to_string()).collect::<Vec<_>>().join(", ");
        let is_numpy = paths.iter().all(|path| numpy::is_numpy(path));
        let bytes = match paths {
            _ if is_numpy => numpy::as_safetensors(paths)?,
            [path] => input::TENSORS.read(path)?,
            _ => {
                return Err(Error::invalid("only NumPy's files can be given together")
                    .at(name)
                    .with_help("save all the tensors in one .safetensors file"));
            }
        };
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
                error => Error::invalid("not a .safetensors, .npy or .npz file")
                    .because(error)
                    .with_help("--dump writes an example"),
            }
            .at(&name)
        })?;
        Ok(Self { name, is_numpy, bytes, data_start: size_of::<u64>() + header_len, header })
    }

    fn metadata(&self, key: &str) -> Option<&str> {
        self.header.metadata().as_ref()?.get(key).map(String::as_str)
    }

    /// The file's name for a tensor, which may be in another letter case, as `A` is for `a`.
    fn key_of(&self, name: &str) -> Option<String> {
        let alike =
            self.header.offset_keys().into_iter().filter(|it| it.eq_ignore_ascii_case(name));
        alike.max_by_key(|key| key == name)
    }

    fn info(&self, name: &str) -> Option<&TensorInfo> {
        self.header.info(&self.key_of(name)?)
    }

    /// The one case that the user gave, or else the one that the file names.
    /// If neither does, it is of the one pattern among `patterns`.
    pub fn case(&self, texts: &[String], patterns: &[String]) -> Result<String> {
        let own = self
            .metadata("case")
            .filter(|own| texts.iter().all(|pattern| own.split(':').next() == Some(pattern)));
        match (own, if texts.is_empty() { patterns } else { texts }) {
            (Some(own), _) => Ok(own.to_owned()),
            (None, [text]) => match self.case_of_its_shapes(text) {
                Some(Err(error)) if self.is_numpy => Err(error.at(&self.name)),
                found => Ok(found.and_then(Result::ok).unwrap_or_else(|| text.clone())),
            },
            (None, _) => Err(Error::invalid(format!(
                "{} holds the tensors of one case, and does not say which",
                self.name
            ))
            .with_help("give exactly one, such as matmul:m=2,n=3,k=4")),
        }
    }

    /// The case of a bare built-in pattern that has the file's shapes and type. It is `None` for
    /// any other text.
    fn case_of_its_shapes(&self, pattern: &str) -> Option<Result<String>> {
        // In a case whose sizes all differ, each side shows which key it is.
        let is_size =
            |key: &&Key| key.1 == Kind::Size || (key.1 == Kind::Count && key.0 != "batch");
        let keys: Vec<_> =
            find(pattern).ok()?.keys.iter().filter(is_size).map(|key| key.0).zip(2..).collect();
        let spell = |settings: Vec<String>| format!("{pattern}:{}", settings.join(","));
        let model = spell(keys.iter().map(|(key, size)| format!("{key}={size}")).collect());
        let model = model.parse::<Case>().and_then(|case| case.to_problem()).ok()?;
        let given =
            || model.tensors().iter().filter_map(|spec| Some((spec, self.info(&spec.name)?)));
        let setting = |(key, size): &(&str, usize)| {
            let alike = given().filter(|(spec, info)| spec.shape.len() == info.shape.len());
            let mut sides = alike.flat_map(|(spec, info)| spec.shape.iter().zip(&info.shape));
            sides.find(|side| side.0 == size).map(|side| format!("{key}={}", side.1))
        };
        let stored = given().next().map(|(_, info)| info.dtype);
        let dtype = [DType::F16, DType::BF16].into_iter().find(|it| stored_as(*it) == stored);
        let settings =
            keys.iter().map(setting).chain(dtype.map(|dtype| Some(format!("dtype={dtype}"))));
        Some(settings.collect::<Option<_>>().map(spell).ok_or_else(|| {
            let key_of = |side: &usize| keys.iter().find(|key| key.1 == *side).map_or("…", |key| key.0);
            let wanted = model.tensors().iter().map(|spec| {
                let sides: Vec<_> = spec.shape.iter().map(key_of).collect();
                format!("`{}` [{}]", spec.name, sides.join(", "))
            });
            let held = self.header.offset_keys().into_iter();
            let held = held.filter_map(|name| Some(format!("`{name}` {:?}", self.info(&name)?.shape)));
            let [wanted, held] = [wanted.collect::<Vec<_>>(), held.collect()].map(|it| it.join(", "));
            Error::invalid(format!("it has {held}, but {pattern} has {wanted}")).with_help(
                "name the arrays as in `--tensors x=FILE.npy` or `numpy.savez(FILE, x=…)`, or give the case's sizes",
            )
        }))
    }

    pub fn bind(&self, problem: &mut Problem) -> Result<()> {
        let has = |name: &str| self.info(name).is_some();
        // The outputs in the dump of a failure are the wrong ones, which no kernel is held to.
        let failure = self.metadata(FAILURE);
        let is_expected = |name: &str| has(name) && failure.is_none();
        let bound = problem.tensors().to_vec().into_iter().try_for_each(|spec| {
            let tensor = |name: &str| self.tensor(name, spec.dtype);
            let (name, before) = (&spec.name, name_before(&spec.name));
            match spec.role {
                Role::Output if is_expected(name) => problem.expect(name, tensor(name)?),
                Role::Output => Ok(()),
                Role::InOut if has(&before) => {
                    problem.bind(name, tensor(&before)?)?;
                    if is_expected(name) { problem.expect(name, tensor(name)?) } else { Ok(()) }
                }
                _ => problem.bind(name, tensor(name)?),
            }
        });
        let bound = bound.and_then(|()| self.refuse_misnamed(problem));
        let bound = bound.and_then(|()| failure.map_or(Ok(()), |note| problem.replay(note)));
        bound.map_err(|error| error.at(&self.name))
    }

    /// The names of the file's tensors that `problem` has no use for.
    fn unused(&self, problem: &Problem) -> Vec<String> {
        let is_used = |name: &str| {
            problem.tensors().iter().any(|spec| {
                let is = |wanted: &str| self.key_of(wanted).is_some_and(|key| key == name);
                is(&spec.name) || (spec.role == Role::InOut && is(&name_before(&spec.name)))
            })
        };
        self.header.offset_keys().into_iter().filter(|name| !is_used(name)).collect()
    }

    /// An unused tensor of the size of a missing output was surely meant as that output. Ignoring it
    /// would pass a kernel that was never compared with it.
    fn refuse_misnamed(&self, problem: &Problem) -> Result<()> {
        let unused = self.unused(problem);
        for spec in problem.tensors() {
            let (name, before) = (&spec.name, name_before(&spec.name));
            let remedy = match spec.role {
                Role::Output if self.info(name).is_none() => {
                    format!("if it is the expected output, call it `{name}`")
                }
                Role::InOut if self.info(&before).is_none() => format!(
                    "call the contents before the call `{before}` and the expected ones `{name}`"
                ),
                _ => continue,
            };
            let fits = |other: &&String| {
                let info = self.info(other);
                info.is_some_and(|info| info.shape.iter().product::<usize>() == spec.elements())
            };
            // Of several that fit, one such as `output` for `out` is the likeliest.
            let fitting = unused.iter().filter(fits);
            if let Some(other) = fitting.min_by_key(|other| !other.contains(name.as_str())) {
                return Err(Error::invalid(format!(
                    "the case has no tensor called `{other}`, and the file has no expected `{name}`"
                ))
                .with_help(format!("{remedy}; otherwise leave it out of the file")));
            }
        }
        Ok(())
    }

    /// Names the file's tensors that `problem` ignores, if there are any.
    #[doc(hidden)]
    pub fn warning(&self, problem: &Problem) -> Option<String> {
        let unused = self.unused(problem);
        let known: Vec<&str> = problem.tensors().iter().map(|spec| spec.name.as_str()).collect();
        (!unused.is_empty()).then(|| {
            format!(
                "{}: ignoring `{}`, since the case's tensors are `{}`",
                self.name,
                unused.join("`, `"),
                known.join("`, `")
            )
        })
    }

    fn tensor(&self, name: &str, wanted: DType) -> Result<Tensor> {
        let info = self.info(name).ok_or_else(|| {
            let mut help = format!("the file has: {}", self.header.offset_keys().join(", "));
            help.extend(self.is_numpy.then(|| {
                format!(". Name arrays as in `--tensors {name}=FILE.npy`, or `numpy.savez(FILE, {name}=…)`")
            }));
            Error::invalid(format!("the case needs a tensor called `{name}`")).with_help(help)
        })?;
        let (start, end) = info.data_offsets;
        let (bytes, at_tensor) = (&self.bytes[self.data_start..][start..end], |it: Error| {
            it.at(format!("tensor `{name}`"))
        });
        if wanted.has_blocks() {
            let shape = shape_of_blocks(info, wanted).map_err(at_tensor)?;
            return Tensor::from_bytes(shape, wanted, bytes).map_err(at_tensor);
        }
        let found = DType::ALL.iter().copied().find(|dtype| stored_as(*dtype) == Some(info.dtype));
        if found != Some(wanted) {
            let is_pattern_type = |found: &DType| found.is_arithmetic() && wanted.is_arithmetic();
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
        Tensor::from_bytes(info.shape.clone(), wanted, bytes).map_err(at_tensor)
    }
}

/// The shape in elements of a tensor in a block format, which a file holds as rows of bytes.
fn shape_of_blocks(info: &TensorInfo, format: DType) -> Result<Vec<usize>> {
    let (mut shape, size) = (info.shape.clone(), format.size());
    let help = format!("save its {format} blocks as U8, of the shape [rows, bytes in a row]");
    match shape.last_mut() {
        _ if info.dtype != Dtype::U8 => {
            let message = format!("it is {}, but the case is {format}", info.dtype);
            return Err(Error::invalid(message).with_help(help));
        }
        Some(row) if row.is_multiple_of(size) => {
            *row = *row / size * format.format().block_elements
        }
        row => {
            let row = row.map_or(1, |row| *row);
            let message = format!("a row has {row} bytes, and a block of {format} has {size}");
            return Err(Error::invalid(message).with_help(help));
        }
    }
    Ok(shape)
}

/// The type that a file gives such a tensor.
fn stored_as(dtype: DType) -> Option<Dtype> {
    serde_json::from_value(dtype.format().safetensors?.into()).ok()
}

fn cannot_write(path: &Path, error: impl std::error::Error + Send + Sync + 'static) -> Error {
    Error::invalid(format!("cannot write {}", path.display())).because(error)
}

/// Finds out before anything runs whether a dump can go to `path` and lose nothing.
pub fn ensure_dump_is_writable(path: &Path) -> Result<()> {
    let is_dump = || {
        TensorFile::read(&[path.to_owned()])
            .is_ok_and(|file| file.metadata(PRODUCER.0) == Some(PRODUCER.1))
    };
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

pub fn write_tensors(
    path: &Path,
    case: &str,
    tensors: &[(String, Tensor)],
    failure: Option<&str>,
) -> Result<()> {
    let contents: Vec<_> = tensors.iter().map(|(_, tensor)| tensor.bytes()).collect();
    let views = tensors.iter().zip(&contents).map(|((name, tensor), bytes)| {
        let (mut shape, mut dtype) = (tensor.shape().to_vec(), tensor.dtype());
        if let Some(row) = shape.last_mut().filter(|_| dtype.has_blocks()) {
            (*row, dtype) = (dtype.bytes_for(*row), DType::U8);
        }
        let dtype = stored_as(dtype).ok_or_else(|| {
            Error::invalid(format!("a .safetensors file has no type for {}", tensor.dtype()))
        })?;
        Ok((name, TensorView::new(dtype, shape, bytes).map_err(|error| cannot_write(path, error))?))
    });
    let metadata =
        [("case", case), PRODUCER].into_iter().chain(failure.map(|note| (FAILURE, note)));
    let metadata = metadata.map(|(key, value)| (key.to_owned(), value.to_owned())).collect();
    let bytes = safetensors::serialize(views.collect::<Result<Vec<_>>>()?, Some(metadata))
        .map_err(|error| cannot_write(path, error))?;
    fs::write(path, bytes).map_err(|error| cannot_write(path, error))
}
