//! A machine whose GPU libraries are the simulator.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use kernelmark::record::Record;

const SOURCES: [(&str, &str); 8] = [
    ("device.h", include_str!("simulator/device.h")),
    ("simulator.h", include_str!("simulator/simulator.h")),
    ("threads.cpp", include_str!("simulator/threads.cpp")),
    ("instructions.cpp", include_str!("simulator/instructions.cpp")),
    ("driver.cpp", include_str!("simulator/driver.cpp")),
    ("compiler.cpp", include_str!("simulator/compiler.cpp")),
    ("cublas.cpp", include_str!("simulator/cublas.cpp")),
    ("sensors.cpp", include_str!("simulator/sensors.cpp")),
];

/// The bare names are those that cudarc looks for.
pub const NVIDIA: &[&str] = &[
    "libcuda.so.1",
    "libcuda.so",
    "libnvrtc.so.13",
    "libnvrtc.so",
    "libcublas.so.13",
    "libnvidia-ml.so.1",
];
pub const AMD: &[&str] = &["libamdhip64.so.7", "libhiprtc.so.7", "librocm_smi64.so.1"];

/// The folder of the built simulator, and of the kernels that it has compiled.
static HOME: LazyLock<Option<PathBuf>> = LazyLock::new(|| {
    // Half precision needs GCC 12.
    let version = Command::new("g++").arg("-dumpversion").output().ok()?.stdout;
    let major: u32 = String::from_utf8(version).ok()?.trim().split('.').next()?.parse().ok()?;
    (major >= 12).then_some(())?;
    let mut hash = DefaultHasher::new();
    SOURCES.hash(&mut hash);
    let home =
        Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("simulator-{:x}", hash.finish()));
    std::fs::create_dir_all(&home).unwrap();
    // Each test may be a process of its own.
    let lock = std::fs::File::create(home.join("lock")).unwrap();
    lock.lock().unwrap();
    if !home.join("simulator.so").exists() {
        SOURCES.iter().for_each(|(name, text)| std::fs::write(home.join(name), text).unwrap());
        let whole: String =
            SOURCES[2..].iter().map(|(name, _)| format!("#include \"{name}\"\n")).collect();
        std::fs::write(home.join("whole.cpp"), whole).unwrap();
        // The fortified longjmp refuses to change stacks.
        let flags =
            "-std=c++17 -O1 -w -shared -fPIC -U_FORTIFY_SOURCE whole.cpp -ldl -o partial.so";
        let output =
            Command::new("g++").args(flags.split(' ')).current_dir(&home).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        std::fs::rename(home.join("partial.so"), home.join("simulator.so")).unwrap();
    }
    Some(home)
});

pub struct Machine {
    home: &'static Path,
    libraries: tempfile::TempDir,
    settings: String,
}

impl Machine {
    /// `settings` are the simulator's. `None` if it cannot be built here.
    pub fn with(libraries: &[&str], settings: &str) -> Option<Self> {
        let Some(home) = HOME.as_deref() else {
            test_support::skip("cuda-simulator", "it needs g++ 12 or later");
            return None;
        };
        let folder = tempfile::tempdir().unwrap();
        for name in libraries {
            std::os::unix::fs::symlink(home.join("simulator.so"), folder.path().join(name))
                .unwrap();
        }
        Some(Self { home, libraries: folder, settings: settings.to_owned() })
    }

    pub fn nvidia(settings: &str) -> Option<Self> {
        Self::with(NVIDIA, settings)
    }

    /// Where its commands run, which is also their home.
    pub fn folder(&self) -> &Path {
        self.libraries.path()
    }

    pub fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        // Nothing may lead to a real toolkit, or to a real GPU through wgpu.
        command.env_clear().env("PATH", "/usr/bin:/bin").env("HOME", self.libraries.path());
        command.env("VK_ICD_FILENAMES", self.libraries.path().join("none.json"));
        command.env("LD_LIBRARY_PATH", self.libraries.path());
        command.env("SIMULATOR_HOME", self.home).env("SIMULATOR", &self.settings);
        command.envs(test_support::clock::preloaded());
        command
    }

    /// The exit code, and all that was printed.
    pub fn run(&self, args: &str) -> (i32, String) {
        let mut command = self.command(env!("CARGO_BIN_EXE_kernelmark"));
        let output =
            command.current_dir(self.folder()).args(args.split_whitespace()).output().unwrap();
        (
            output.status.code().unwrap(),
            String::from_utf8([output.stdout, output.stderr].concat()).unwrap(),
        )
    }

    #[track_caller]
    pub fn record(&self, args: &str, code: i32) -> Record {
        let file = self.libraries.path().join("record.json");
        let (exit, text) = self.run(&format!("{args} --json {}", file.display()));
        assert_eq!(exit, code, "{args}\n{text}");
        Record::parse(&std::fs::read(file).unwrap()).unwrap()
    }
}

/// Runs the calling test again in a process that loads the simulator, and there runs `test`.
pub fn in_process(libraries: &[&str], settings: &str, test: impl FnOnce()) {
    if let Ok(chosen) = std::env::var("SIMULATOR") {
        // A test may call this more than once, with other settings.
        return if chosen == settings {
            test()
        };
    }
    let Some(machine) = Machine::with(libraries, settings) else { return };
    let mut again = machine.command(std::env::current_exe().unwrap());
    let output = again.args(["--exact", std::thread::current().name().unwrap()]).output().unwrap();
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success() && text.contains("1 passed"), "{}: {text}", output.status);
}
