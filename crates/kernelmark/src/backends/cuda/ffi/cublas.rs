//! cuBLAS: `cublas_api.h`.

use std::ffi::{c_char, c_int, c_void};

use super::driver::Address;
use super::{Handle, Status};

/// To an f32 on the host.
type Scalar = *const c_void;

functions! {
    Cublas {
        create(*mut Handle) = "cublasCreate_v2";
        destroy(Handle) = "cublasDestroy_v2";
        version(Handle, *mut c_int) = "cublasGetVersion_v2";
        error_name(Status) -> *const c_char = "cublasGetStatusName";
        set_stream(Handle, Handle) = "cublasSetStream_v2";
        set_workspace(Handle, Address, usize) = "cublasSetWorkspace_v2";
        set_math(Handle, c_int) = "cublasSetMathMode";
        gemm(
            Handle, c_int, c_int, c_int, c_int, c_int, Scalar, Address, c_int, c_int,
            Address, c_int, c_int, Scalar, Address, c_int, c_int, c_int, c_int
        ) = "cublasGemmEx";
        gemm_batch(
            Handle, c_int, c_int, c_int, c_int, c_int, Scalar, Address, c_int, c_int, i64,
            Address, c_int, c_int, i64, Scalar, Address, c_int, c_int, i64, c_int, c_int, c_int
        ) = "cublasGemmStridedBatchedEx";
        axpy(
            Handle, c_int, Scalar, c_int, Address, c_int, c_int, Address, c_int, c_int, c_int
        ) = "cublasAxpyEx";
    }
}

constants! {
    ALLOCATION_FAILED: Status = 3, "CUBLAS_STATUS_ALLOC_FAILED";
    ARCHITECTURE_MISMATCH: Status = 8, "CUBLAS_STATUS_ARCH_MISMATCH";
    NOT_SUPPORTED: Status = 15, "CUBLAS_STATUS_NOT_SUPPORTED";
    AS_STORED: c_int = 0, "CUBLAS_OP_N";
    TRANSPOSED: c_int = 1, "CUBLAS_OP_T";
    F32: c_int = 0, "CUDA_R_32F";
    F16: c_int = 2, "CUDA_R_16F";
    BF16: c_int = 14, "CUDA_R_16BF";
    COMPUTE_F32: c_int = 68, "CUBLAS_COMPUTE_32F";
    COMPUTE_TF32: c_int = 77, "CUBLAS_COMPUTE_32F_FAST_TF32";
    ANY_ALGORITHM: c_int = -1, "CUBLAS_GEMM_DEFAULT";
    /// Without the flag, partial sums of a split product may be rounded to the tensors' type.
    FULL_REDUCTION: c_int = 16, "CUBLAS_DEFAULT_MATH | CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION";
}
