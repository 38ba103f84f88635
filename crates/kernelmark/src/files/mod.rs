//! Kernels in source files, which describe themselves in a header and need no host code.
//!
//! A `Header` and a case give a `Recipe`, which a backend's `Runner` launches. This layer knows no
//! backend.

mod adopt;
mod argument;
mod cache;
mod cases;
pub(crate) mod cpp;
mod expression;
mod functions;
mod header;
pub(crate) mod host;
mod kernel;
mod language;
mod numpy;
mod operation;
mod problem_file;
mod recipe;
mod runner;
mod source;
mod starter;
mod tensors;
mod wgsl;

use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use adopt::adopt;
pub(crate) use argument::unfit_element_types;
pub use argument::{Argument, Scalar, ScalarType};
pub use cache::cache_folder;
pub(crate) use cache::{Cache, Draft};
pub use cases::problems;
pub use expression::Value;
pub(crate) use functions::bodies;
pub use kernel::FileKernel;
use kernelmark_core::device::KernelChoice;
use kernelmark_core::random::fingerprint;
use kernelmark_core::{Error, Result};
pub use language::{Language, is_kernel_file};
pub use problem_file::ProblemFile;
pub use recipe::{Recipe, Step};
pub use runner::{Inspection, Runner};
pub(crate) use runner::{does_not_compile, ensure_no_architecture, excerpt, needs_its_device};
pub(crate) use source::{Source, blank, line_one_of, mask, pattern};
pub use starter::starter;
pub(crate) use tensors::write_tensors;
pub use tensors::{TensorFile, ensure_dump_is_writable};
pub(crate) use wgsl::Expanded;

use self::header::Header;

/// A kernel in a `.c`, `.cpp`, `.wgsl`, `.cu`, `.hip` or `.metal` file, or one that a `.toml` describes.
///
/// ```no_run
/// use kernelmark::{BenchOptions, KernelFile, open_device, run_kernel};
///
/// let file = KernelFile::load("matmul.cu")?;
/// let (problem, device) = (file.problem("matmul:size=1024")?, open_device(file.backend())?);
/// let result = run_kernel(&problem, device.as_ref(), &file.kernel("TILE=32")?, &BenchOptions::default())?;
/// println!("{result}");
/// # Ok::<(), kernelmark::Error>(())
/// ```
///
/// # Trust
///
/// Running a kernel file is like running a program, so run only files that you trust. The kernel
/// runs in your process, outside Rust's guarantees: if its code is wrong, or its header misstates
/// its arguments, it can corrupt memory or crash the process. Only WGSL has bounds checks, and
/// `bounds_checks=off` removes them.
#[derive(Clone, Debug)]
pub struct KernelFile(Arc<Contents>);

#[derive(Debug)]
struct Contents {
    path: PathBuf,
    header: Header,
    source: Source,
    reference: Option<KernelFile>,
    hash: String,
}

impl KernelFile {
    /// Reads the file, its local includes and its reference. Nothing is compiled yet.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        Self::read(path.as_ref(), true)
    }

    fn read(path: &Path, follows_reference: bool) -> Result<Self> {
        let name = path.display().to_string();
        let language = Language::of(path);
        if language.is_some_and(Language::is_built) || !is_kernel_file(&name) {
            return Err(Error::invalid(format!("{name} cannot describe itself")).with_help(
                format!(
                    "pass a {}, or a .toml that names this file as its `source`",
                    language::CHOICES
                ),
            ));
        }
        let text = source::read_text(path)?;
        let header = match language {
            Some(language) => Header::in_source(&name, &text, language),
            None => Header::in_toml(&name, &text),
        }?;
        let own = header.source.as_ref().map_or(path.to_owned(), |source| beside(path, source));
        let source = Source::read(&own, header.language, &header.flags)
            .map_err(|error| error.at(&header.place))?;
        let reference = header.reference.as_ref().filter(|_| follows_reference);
        let reference =
            reference.map(|reference| Self::read(&beside(path, reference), false)).transpose();
        let reference = reference.map_err(|error| error.at(format!("the reference of {name}")))?;
        if let Some(other) = reference.as_ref().map(Self::header) {
            let cause = if other.pattern != header.pattern {
                Some(format!("it computes {}, and its reference {}", header.pattern, other.pattern))
            } else {
                header
                    .operands()
                    .chain(other.operands())
                    .next()
                    .is_none()
                    .then(|| "neither it nor its reference declares `tensors`".to_owned())
            };
            let help = "give both the same `pattern`, and declare the tensors in the reference";
            cause.map_or(Ok(()), |cause| {
                Err(Error::invalid(cause).at(&header.place).with_help(help))
            })?;
        }
        // Another source in the flags is part of the kernel, and a new right answer outdates a check.
        let named = header
            .flags
            .iter()
            .map(|flag| source.folder.join(flag))
            .chain(header.expected.iter().map(|file| beside(path, file)));
        let of_reference = reference.iter().map(|reference| reference.hash().as_bytes().to_vec());
        let others: Vec<Vec<u8>> =
            named.filter_map(|path| source::read_bytes(&path).ok()).chain(of_reference).collect();
        let texts = [&text, &source.text]
            .into_iter()
            .chain(source.includes.iter().map(|include| &include.1));
        let hashes = texts
            .map(|text| text.as_bytes())
            .chain([&source.image[..]])
            .chain(others.iter().map(Vec::as_slice))
            .flat_map(|bytes| fingerprint(bytes).to_le_bytes());
        let hash = format!("{:016x}", fingerprint(&hashes.collect::<Vec<u8>>()));
        Ok(Self(Arc::new(Contents { path: path.to_owned(), header, source, reference, hash })))
    }

    /// The name of what it computes.
    pub fn pattern(&self) -> &str {
        &self.header().pattern
    }

    /// Whether it or its reference declares the operation. A built-in pattern of the same name then
    /// means nothing to it, so a release that adds one breaks no file.
    #[doc(hidden)]
    pub fn has_own_operation(&self) -> bool {
        self.header().has_own_operation()
    }

    /// The kernel with these settings, such as `TILE=32,threads=2`. Other tunables have their first
    /// value.
    pub fn kernel(&self, settings: &str) -> Result<FileKernel> {
        let mut choice = KernelChoice::parse(&format!("[{settings}]"), 1)?;
        choice.name = self.name();
        self.configured(&choice)
    }

    #[doc(hidden)]
    pub fn configured(&self, choice: &KernelChoice) -> Result<FileKernel> {
        FileKernel::new(self, choice)
    }

    #[doc(hidden)]
    pub fn language(&self) -> Language {
        self.header().language
    }

    /// Whether it or its reference is in Python, and so must run in a Python worker.
    #[doc(hidden)]
    pub fn needs_python(&self) -> bool {
        self.language() == Language::Python || self.reference().is_some_and(Self::needs_python)
    }

    /// Where its source is, in full.
    #[doc(hidden)]
    pub fn source_path(&self) -> PathBuf {
        self.source().folder.join(&self.source().name)
    }

    #[doc(hidden)]
    pub fn has_tunables(&self) -> bool {
        !self.tunables().is_empty()
    }

    /// Each tunable with the values to try.
    pub(crate) fn tunables(&self) -> &[(String, Vec<Value>)] {
        &self.header().tunables
    }

    pub(crate) fn name(&self) -> String {
        self.0.path.display().to_string()
    }

    pub(crate) fn path(&self) -> &Path {
        &self.0.path
    }

    /// Differs when the header, the source or any file that they name has changed.
    pub(crate) fn hash(&self) -> &str {
        &self.0.hash
    }

    pub(crate) fn source(&self) -> &Source {
        &self.0.source
    }

    pub(crate) fn flags(&self) -> &[String] {
        &self.header().flags
    }

    pub(crate) fn header(&self) -> &Header {
        &self.0.header
    }

    pub(crate) fn reference(&self) -> Option<&Self> {
        self.0.reference.as_ref()
    }
}

/// A path in a header starts from the header's own folder.
fn beside(header: &Path, path: &str) -> PathBuf {
    header.parent().unwrap_or(header).join(path)
}

/// Reads a header and works it out for `case`, with no file and no compiler, for a fuzzer.
#[doc(hidden)]
pub fn rehearse(text: &str, extension: &str, case: &str) -> Result<()> {
    let header = match Language::of(format!("k.{extension}").as_ref()) {
        Some(language) => Header::in_source("k", text, language),
        None => Header::in_toml("k", text),
    }?;
    let (name, folder, image, includes) = Default::default();
    let source = Source { name, folder, text: text.to_owned(), image, includes };
    let (path, hash) = Default::default();
    let file = KernelFile(Arc::new(Contents { path, header, source, reference: None, hash }));
    let kernel = file.kernel("")?;
    for problem in problems(&[format!("{}:{case}", file.pattern())], &[&file])?.iter().take(2) {
        kernel.recipe(problem)?;
    }
    Expanded::new(file.source(), &kernel.tunables, &Default::default())?;
    file.source().with_macros(&kernel.tunables).map(drop)
}
