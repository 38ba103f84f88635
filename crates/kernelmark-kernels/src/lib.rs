//! Fast f32 CPU kernels for machine learning.
