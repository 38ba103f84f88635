//! MLX's row in the table of backends.

use crate::backends::{Backend, BuiltInKernels};

pub static MLX: Backend = Backend {
    #[cfg(feature = "mlx")]
    driver: Some(crate::backends::Driver::new(super::discover, super::open)),
    indirection: 2,
    kernels: &[BuiltInKernels::without_settings(&["tuned", "unfused"])],
    ..Backend::named("mlx")
};
