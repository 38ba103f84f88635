//! What the driver tells of a compiled kernel.

use std::ffi::c_int;

use super::Handle;

functions! {
    Attributes {
        get(*mut c_int, c_int, Handle) = "cuFuncGetAttribute" | "hipFuncGetAttribute";
    }
}

functions! {
    /// HIP needs no leave to use all of its shared memory.
    SetAttribute {
        set(Handle, c_int, c_int) = "cuFuncSetAttribute";
    }
}

functions! {
    /// Drivers before CUDA 12.4 lack it.
    Parameters {
        offset_and_size(Handle, usize, *mut usize, *mut usize) = "cuFuncGetParamInfo";
    }
}

constants! {
    MOST_THREADS: c_int = 0, "CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK" | "HIP_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK";
    STATIC_SHARED: c_int = 1, "CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES" | "HIP_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES";
    LOCAL: c_int = 3, "CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES" | "HIP_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES";
    REGISTERS: c_int = 4, "CU_FUNC_ATTRIBUTE_NUM_REGS" | "HIP_FUNC_ATTRIBUTE_NUM_REGS";
    MOST_DYNAMIC_SHARED: c_int = 8, "CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES";
    CUDA_CARD_SHARED: c_int = 97, "CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN";
    HIP_CARD_SHARED: c_int = 74, "hipDeviceAttributeMaxSharedMemoryPerBlock";
}
