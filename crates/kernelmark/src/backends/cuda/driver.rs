//! The loaded driver: its cards, and what its error codes mean for a case.

use std::ffi::c_int;
use std::sync::OnceLock;

use kernelmark_core::{Error, ErrorKind, Result};

use super::ffi::driver::{self as c, Common, GraphUpload};
use super::ffi::{Status, output, text};
use super::vendor::{Dialect, Vendor};

pub struct Driver {
    pub vendor: Vendor,
    pub calls: Common,
    pub dialect: Dialect,
    pub graph_upload: Option<GraphUpload>,
    pub version: [c_int; 2],
}

/// What is known of a card without opening it.
pub struct Card {
    pub name: String,
    pub bus_id: Option<String>,
    pub multiprocessors: usize,
    pub l2_bytes: Option<u64>,
    pub architecture: [c_int; 2],
}

impl Driver {
    /// Loads and starts the driver, once in a process.
    pub fn get(vendor: Vendor) -> Result<&'static Self> {
        static LOADED: [OnceLock<Result<Driver>>; 2] = [const { OnceLock::new() }; 2];
        LOADED[vendor as usize].get_or_init(|| Self::start(vendor)).as_ref().map_err(Clone::clone)
    }

    fn start(vendor: Vendor) -> Result<Self> {
        let facts = vendor.facts();
        let found = facts.driver.find(|library| {
            Ok(Self {
                vendor,
                calls: Common::load(&library)?,
                dialect: Dialect::load(vendor, &library)?,
                graph_upload: GraphUpload::load(&library).ok(),
                version: [0; 2],
            })
        });
        let place = format!("no {} driver", facts.platform);
        let driver = found.map_err(|error| error.at(place).with_help(facts.driver_help))?;
        // SAFETY: the first takes flags that must be zero, and the second writes one integer.
        let version = unsafe {
            output((), |_| (driver.calls.init)(0))
                .and_then(|()| output(0, |to| (driver.calls.version)(to)))
        };
        let version = version.map_err(|status| driver.cannot_start(status))?;
        Ok(Self { version: vendor.version(version), ..driver })
    }

    fn cannot_start(&self, status: Status) -> Error {
        let facts = self.vendor.facts();
        let (cause, help) = match status {
            c::NO_DEVICE | c::INVALID_DEVICE => ("finds no device", facts.no_device_help),
            c::STUB_LIBRARY => {
                ("is a toolkit's stub", "take the `stubs` folder off the library path")
            }
            c::DRIVER_MISMATCH => {
                ("does not match its kernel module", "restart the machine after a driver update")
            }
            _ => ("does not start", facts.driver_help),
        };
        let name = self.dialect.error_name(status);
        Error::unsupported(format!("the {} driver {cause} ({name})", facts.platform))
            .with_help(help)
    }

    /// The driver's number for each device, of which there is at least one.
    pub fn devices(&self) -> Result<Vec<c_int>> {
        // SAFETY: each call writes one integer.
        let devices = unsafe {
            output(0, |to| (self.calls.device_count)(to)).and_then(|count| match count {
                0 => Err(c::NO_DEVICE),
                _ => {
                    (0..count).map(|index| output(0, |to| (self.calls.device)(to, index))).collect()
                }
            })
        };
        devices.map_err(|status| self.cannot_start(status))
    }

    pub fn card(&self, device: c_int) -> Result<Card> {
        let describing = |status| self.error("describing the card", status);
        // SAFETY: each call writes one integer, or no more text than the length given.
        unsafe {
            let [multiprocessors, l2, major, minor] = (self.vendor.facts().attributes)
                .map(|attribute| output(0, |to| (self.calls.attribute)(to, attribute, device)));
            Ok(Card {
                name: text(|to, len| (self.calls.device_name)(to, len, device))
                    .map_err(describing)?,
                bus_id: text(|to, len| (self.calls.bus_id)(to, len, device)).ok(),
                multiprocessors: multiprocessors.map_err(describing)?.max(1) as usize,
                l2_bytes: l2.ok().filter(|bytes| *bytes > 0).map(|bytes| bytes as u64),
                architecture: [major.map_err(describing)?, minor.map_err(describing)?],
            })
        }
    }

    /// The result for a case that met `status` while `doing` something.
    pub fn error(&self, doing: &str, status: Status) -> Error {
        use ErrorKind::{Failed, Timeout, Unsupported};
        let facts = self.vendor.facts();
        let is_launch = doing.starts_with("launching");
        let (kind, cause, help) = match status {
            c::OUT_OF_MEMORY => (
                Unsupported,
                "the GPU is out of memory",
                "use smaller sizes, or stop other programs that use the card",
            ),
            c::ILLEGAL_ADDRESS | c::MISALIGNED_ADDRESS => {
                (Failed, "a kernel made an illegal memory access", facts.debugging_help)
            }
            c::LAUNCH_FAILED => (Failed, "a kernel faulted", facts.debugging_help),
            c::INVALID_VALUE | c::INVALID_CONFIGURATION | c::OUT_OF_RESOURCES if is_launch => (
                Failed,
                "the launch is past a limit of the card",
                "use fewer threads, registers or blocks, or less shared memory",
            ),
            c::LAUNCH_TIMEOUT => (
                Timeout,
                "the display's watchdog stopped a kernel",
                "use smaller sizes, or a card that drives no display",
            ),
            c::DEVICE_UNAVAILABLE => (
                Failed,
                "the card is in exclusive use, or lost",
                "stop the other program, or choose another card",
            ),
            c::DEINITIALIZED | c::UNCORRECTABLE | c::CONTEXT_DESTROYED | c::UNKNOWN => (
                Failed,
                "the device was lost",
                "look for the driver's report in the system log; the card may need a reset",
            ),
            c::INVALID_IMAGE | c::NO_BINARY | c::PTX_TOO_NEW => (
                Failed,
                "the driver refuses what the compiler made",
                "update the driver, or use a compiler of the driver's version",
            ),
            _ => (Failed, "the driver reports an error", facts.debugging_help),
        };
        let name = self.dialect.error_name(status);
        Error::new(kind, format!("{doing}: {cause} ({name})")).with_help(help)
    }
}
