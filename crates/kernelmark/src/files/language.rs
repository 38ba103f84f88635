//! What a kernel is written in, by its file's extension.

use std::path::Path;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Language {
    C,
    Cpp,
    Wgsl,
    Cuda,
    Hip,
    Metal,
    Python,
    /// PTX or a cubin, which some other compiler made.
    Ready,
    /// A shared library, from any language, that works on the CPU.
    Library,
    /// The same, whose tensors are on an NVIDIA card.
    CudaLibrary,
    /// The same on an AMD card.
    HipLibrary,
}

/// The values of the header's `device`, which says where a library's tensors are.
pub(super) const LIBRARIES: [(&str, Language); 3] =
    [("cpu", Language::Library), ("cuda", Language::CudaLibrary), ("rocm", Language::HipLibrary)];

const EXTENSIONS: [(&str, Language); 17] = [
    ("c", Language::C),
    ("cpp", Language::Cpp),
    ("cc", Language::Cpp),
    ("cxx", Language::Cpp),
    ("hpp", Language::Cpp),
    ("h", Language::C),
    ("wgsl", Language::Wgsl),
    ("cu", Language::Cuda),
    ("cuh", Language::Cuda),
    ("hip", Language::Hip),
    ("metal", Language::Metal),
    ("py", Language::Python),
    ("ptx", Language::Ready),
    ("cubin", Language::Ready),
    ("so", Language::Library),
    ("dylib", Language::Library),
    ("dll", Language::Library),
];

pub(super) const CHOICES: &str = ".c, .cpp, .wgsl, .cu, .hip, .metal or .py";

pub(super) fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|own| own.eq_ignore_ascii_case(extension))
}

/// Whether a kernel of this name is a file, and not built in.
pub fn is_kernel_file(name: &str) -> bool {
    Language::of(name.as_ref()).is_some() || has_extension(name.as_ref(), "toml")
}

impl Language {
    pub fn of(path: &Path) -> Option<Self> {
        let version = path.file_name()?.to_str().and_then(|name| name.rsplit_once(".so."));
        if version.is_some_and(|(_, version)| version.chars().all(|c| c == '.' || c.is_numeric())) {
            return Some(Self::Library);
        }
        EXTENSIONS.iter().find(|known| has_extension(path, known.0)).map(|known| known.1)
    }

    pub fn is_library(self) -> bool {
        LIBRARIES.iter().any(|library| library.1 == self)
    }

    /// Whether some other compiler has built it already, so that it has no text.
    pub fn is_built(self) -> bool {
        self == Self::Ready || self.is_library()
    }

    /// Its name for the type that a case calls `dtype`.
    pub(super) fn type_name(self, dtype: &str) -> &str {
        match (self, dtype) {
            (Self::Wgsl | Self::Python, _) => dtype,
            (_, "f32") => "float",
            (Self::C | Self::Cpp, "f16") => "_Float16",
            (Self::C | Self::Cpp, "bf16") => "__bf16",
            (Self::Metal, "bf16") => "bfloat",
            (_, "f16") => "half",
            (_, "bf16") => "__nv_bfloat16",
            _ => dtype,
        }
    }

    /// What starts a line of comment, and so of a header.
    pub fn comment(self) -> &'static str {
        if self == Self::Python { "#" } else { "//" }
    }

    /// Whether its builds are kept in the cache, so that a search gains by making them in advance.
    pub fn has_cached_builds(self) -> bool {
        matches!(self, Self::C | Self::Cpp | Self::Cuda | Self::Hip)
    }
}
