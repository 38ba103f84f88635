//! The command line's catalog: built-in patterns, kernel files, their operations and tensor files.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use kernelmark_core::device::{Kernel, KernelChoice};
use kernelmark_core::patterns::{Kind, find, parse_cases};
use kernelmark_core::{Error, Problem, Result, Tensor, ToProblem};

use super::operation::Declared;
use super::{FileKernel, KernelFile, TensorFile, beside, reference, tensors};
use crate::backends::DeviceChoice;
use crate::harness::{Catalog, Contender, Program, Task};

/// The user's tensor files.
#[derive(Default)]
pub struct Files {
    pub tensors: Option<PathBuf>,
    pub dump: Option<PathBuf>,
}

impl Files {
    /// This program as a worker with this catalog. An empty argument stands for no file.
    pub fn program(&self) -> Result<Program> {
        Program::this(
            [&self.tensors, &self.dump].map(|path| path.clone().unwrap_or_default().into()).into(),
        )
    }

    pub fn from_worker_args(args: impl Iterator<Item = OsString>) -> Self {
        let mut paths = args.map(|arg| (!arg.is_empty()).then(|| PathBuf::from(arg)));
        Self { tensors: paths.next().flatten(), dump: paths.next().flatten() }
    }
}

impl Contender {
    pub fn of_file(file: &KernelFile, kernel: KernelChoice, device: DeviceChoice) -> Self {
        Self { kernel, device, source: Some(file.hash().to_owned()) }
    }

    /// Its file, unless that has changed, for the process that will run it.
    pub(crate) fn load(&self) -> Result<KernelFile> {
        #[cfg(unix)]
        crate::platform::die_of_faults();
        let file = KernelFile::load(&self.kernel.name)?;
        (self.source.as_deref() == Some(file.hash())).then_some(file).ok_or_else(|| {
            Error::failed(format!("{} has changed since this run began", self.kernel.name))
                .with_help("run again")
        })
    }
}

fn load(contender: &Contender) -> Option<Result<FileKernel>> {
    contender.source.as_ref().map(|_| contender.load()?.configured(&contender.kernel))
}

impl Catalog for Files {
    fn problem(&self, task: &Task) -> Result<Problem> {
        let arms = task.contenders.iter().filter_map(|contender| {
            Some(load(contender)?.map(|kernel| (kernel, contender.device.clone())))
        });
        problem(&task.case, &arms.collect::<Result<Vec<_>>>()?, self.tensors.as_deref())
    }

    fn load_kernel(&self, contender: &Contender) -> Option<Result<Box<dyn Kernel>>> {
        load(contender).map(|kernel| Ok(Box::new(kernel?) as _))
    }

    fn wants_dump(&self) -> bool {
        self.dump.is_some()
    }

    fn dump(&self, case: &str, tensors: &[(String, Tensor)]) -> Result<()> {
        self.dump.iter().try_for_each(|path| tensors::write(path, case, tensors))
    }
}

/// Every case that `texts` stand for, of a built-in pattern or an operation that `files` declare.
/// They have no reference yet.
pub fn problems(texts: &[String], files: &[&KernelFile]) -> Result<Vec<Problem>> {
    let mut all = Vec::new();
    for text in texts {
        let (pattern, settings) = text.split_once(':').unwrap_or((text, ""));
        match Declared::find(pattern.trim(), files) {
            Some(declared) => all.extend(
                declared.problems(settings).map_err(|error| error.at(format!("in `{text}`")))?,
            ),
            None => all.extend(
                parse_cases(&[text])?
                    .iter()
                    .map(ToProblem::to_problem)
                    .collect::<Result<Vec<_>>>()?,
            ),
        }
    }
    Ok(all)
}

/// One case, with all that its `arms` and the user know of the right answer.
pub(crate) fn problem(
    case: &str,
    arms: &[(FileKernel, DeviceChoice)],
    tensors: Option<&Path>,
) -> Result<Problem> {
    let files: Vec<&KernelFile> = arms.iter().map(|arm| &arm.0.file).collect();
    let [mut problem] =
        problems(&[case.to_owned()], &files)?.try_into().map_err(|all: Vec<_>| {
            Error::invalid(format!("`{case}` stands for {} cases, where one is needed", all.len()))
                .with_help("give each size one value")
        })?;
    let arms: Vec<_> =
        arms.iter().filter(|arm| arm.0.file.pattern() == problem.pattern()).collect();
    let expected = arms.iter().find_map(|arm| arm.0.file.expected());
    if let Some(path) = tensors.or(expected.as_deref()) {
        TensorFile::read(path)?.bind(&mut problem)?;
    }
    let named = arms.iter().find_map(|(kernel, device)| Some((kernel.file.reference()?, device)));
    match (named, &arms[..]) {
        (Some((file, device)), _) => {
            let shares_device = file.language().backends().contains(&device.backend.as_str());
            let device = if shares_device { device.clone() } else { file.device() };
            reference::attach(&mut problem, file.kernel("")?, device, false);
        }
        (None, [a, b]) if !problem.has_reference() => {
            // The tolerance is that of the arm under test, so the more exact one is the yardstick.
            let (kernel, device) =
                if a.0.precision().is_some() && b.0.precision().is_none() { b } else { a };
            reference::attach(&mut problem, kernel.clone(), device.clone(), true);
        }
        _ => {}
    }
    Ok(problem)
}

impl KernelFile {
    /// A key that `case` sets and that a kernel may well forget, such as `ta`, if the header never
    /// reads it.
    #[doc(hidden)]
    pub fn unread_key<'a>(&self, case: &'a str) -> Option<&'a str> {
        let (keys, expressions) = (find(self.pattern()).ok()?.keys, self.header().expressions());
        let mut set = case.split([':', ',']).filter_map(|setting| Some(setting.split_once('=')?.0));
        set.find(|name| {
            keys.iter().any(|key| key.0 == *name && key.1 != Kind::Size)
                && expressions.iter().all(|expression| !expression.names().contains(name))
        })
    }

    /// The tensor file that its header names, or its reference's does.
    #[doc(hidden)]
    pub fn expected(&self) -> Option<PathBuf> {
        let own = self.header().expected.as_ref().map(|path| beside(self.path(), path));
        own.or_else(|| self.reference()?.expected())
    }
}

impl FileKernel {
    /// Refuses a header that makes no sense on this case, before anything has run.
    #[doc(hidden)]
    pub fn validate(&self, problem: &Problem) -> Result<()> {
        match self.recipe(problem) {
            Err(error) if error.kind() == kernelmark_core::ErrorKind::Invalid => {
                Err(error.at(problem.name()))
            }
            _ => Ok(()),
        }
    }
}
