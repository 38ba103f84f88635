//! The command's catalog: built-in patterns, kernel files, their operations and tensor files.

use std::ffi::OsString;
use std::path::PathBuf;

use kernelmark_core::device::{Kernel, KernelChoice};
use kernelmark_core::{Error, Problem, Result, Tensor};

use super::{Catalog, Contender, Task, file_reference};
use crate::backends::DeviceChoice;
use crate::files::{FileKernel, KernelFile, TensorFile, problems, write_tensors};

/// The user's tensor files.
#[derive(Default)]
pub struct FileCatalog {
    pub tensors: Vec<PathBuf>,
    pub dump: Option<PathBuf>,
}

impl FileCatalog {
    /// The arguments that give a worker this catalog. An empty one stands for no file.
    pub fn worker_args(&self) -> Vec<OsString> {
        let dump = self.dump.clone().unwrap_or_default();
        [dump].into_iter().chain(self.tensors.clone()).map(OsString::from).collect()
    }

    pub fn from_worker_args(args: impl Iterator<Item = OsString>) -> Self {
        let mut paths = args.map(|arg| (!arg.is_empty()).then(|| PathBuf::from(arg)));
        Self { dump: paths.next().flatten(), tensors: paths.flatten().collect() }
    }
}

impl Contender {
    pub fn of_file(file: &KernelFile, kernel: KernelChoice, device: DeviceChoice) -> Self {
        Self { kernel, device, source: Some(file.hash().to_owned()) }
    }

    /// Loads its file in the process that will run it. It is an error if the file has changed.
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

impl Catalog for FileCatalog {
    fn problem(&self, task: &Task) -> Result<Problem> {
        let arms = task.contenders.iter().filter_map(|contender| {
            Some(load(contender)?.map(|kernel| (kernel, contender.device.clone())))
        });
        problem_for_files(&task.case, &arms.collect::<Result<Vec<_>>>()?, &self.tensors)
    }

    fn load_kernel(&self, contender: &Contender) -> Option<Result<Box<dyn Kernel>>> {
        load(contender).map(|kernel| Ok(Box::new(kernel?) as _))
    }

    fn wants_dump(&self) -> bool {
        self.dump.is_some()
    }

    fn dump(&self, case: &str, tensors: &[(String, Tensor)], failure: Option<&str>) -> Result<()> {
        self.dump.iter().try_for_each(|path| write_tensors(path, case, tensors, failure))
    }
}

/// One case, with all that its `arms` and the user know of the right answer.
pub(crate) fn problem_for_files(
    case: &str,
    arms: &[(FileKernel, DeviceChoice)],
    tensors: &[PathBuf],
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
    if let Some(paths) = [tensors, expected.as_slice()].into_iter().find(|it| !it.is_empty()) {
        TensorFile::read(paths)?.bind(&mut problem)?;
    }
    let named = arms.iter().find_map(|(kernel, device)| Some((kernel.file.reference()?, device)));
    match (named, &arms[..]) {
        (Some((file, device)), _) => {
            let shares_device = device.runs(file);
            let device =
                if shares_device { device.clone() } else { DeviceChoice::implied_by(file) };
            file_reference::attach(&mut problem, file.kernel("")?, device, false);
        }
        (None, [a, b]) if !problem.has_reference() => {
            // The tolerance is that of the arm under test, so the more exact one is the yardstick.
            let (kernel, device) =
                if a.0.precision().is_some() && b.0.precision().is_none() { b } else { a };
            file_reference::attach(&mut problem, kernel.clone(), device.clone(), true);
        }
        _ => {}
    }
    Ok(problem)
}
