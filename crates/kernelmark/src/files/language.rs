//! What a kernel is written in, by its file's extension.

use std::path::Path;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Language {
    C,
    Wgsl,
    Cuda,
    Hip,
    Metal,
    /// PTX or a cubin, which some other compiler made.
    Ready,
}

const EXTENSIONS: [(&str, Language); 8] = [
    ("c", Language::C),
    ("wgsl", Language::Wgsl),
    ("cu", Language::Cuda),
    ("cuh", Language::Cuda),
    ("hip", Language::Hip),
    ("metal", Language::Metal),
    ("ptx", Language::Ready),
    ("cubin", Language::Ready),
];

pub(super) const CHOICES: &str = ".c, .wgsl, .cu, .hip or .metal";

pub(super) fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|own| own.eq_ignore_ascii_case(extension))
}

/// Whether a kernel of this name is a file, and not built in.
pub fn is_kernel_file(name: &str) -> bool {
    Language::of(name.as_ref()).is_some() || has_extension(name.as_ref(), "toml")
}

impl Language {
    pub fn of(path: &Path) -> Option<Self> {
        EXTENSIONS.iter().find(|known| has_extension(path, known.0)).map(|known| known.1)
    }

    /// The backends that can run it. The first is the one that it implies.
    pub fn backends(self) -> &'static [&'static str] {
        match self {
            Self::C => &["cpu"],
            Self::Wgsl => &["wgpu"],
            Self::Cuda => &["cuda", "rocm"],
            Self::Hip => &["rocm", "cuda"],
            Self::Metal => &["metal"],
            Self::Ready => &["cuda"],
        }
    }
}
