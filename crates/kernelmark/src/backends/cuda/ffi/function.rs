//! The parts of the driver that only kernel files need.

use std::ffi::{c_char, c_int, c_uint, c_void};
use std::mem::offset_of;

use super::Handle;
use super::driver::Address;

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

functions! {
    Variables {
        address_and_size(*mut Address, *mut usize, Handle, *const c_char) = "cuModuleGetGlobal_v2" | "hipModuleGetGlobal";
        copy(Address, Address, usize, Handle) = "cuMemcpyDtoDAsync_v2" | "hipMemcpyDtoDAsync";
    }
}

functions! {
    StreamWaits {
        wait_for_event(Handle, Handle, c_uint) = "cuStreamWaitEvent" | "hipStreamWaitEvent";
    }
}

functions! {
    /// Its first argument is a [`LaunchConfig`].
    Clusters {
        launch(*const c_void, Handle, *mut *mut c_void, *mut *mut c_void) = "cuLaunchKernelEx";
    }
}

#[repr(C)]
pub struct LaunchConfig {
    pub grid: [c_uint; 3],
    pub block: [c_uint; 3],
    pub shared_bytes: c_uint,
    pub stream: Handle,
    pub attributes: *const LaunchAttribute,
    pub attribute_count: c_uint,
}

#[repr(C, align(8))]
pub struct LaunchAttribute {
    pub id: c_int,
    pub padding: c_int,
    /// A union. A cluster's size is its first three numbers.
    pub value: [c_uint; 16],
}

const _: () = assert!(
    size_of::<usize>() != 8
        || offset_of!(LaunchConfig, attribute_count) == COUNT_OFFSET
            && offset_of!(LaunchAttribute, value) == VALUE_OFFSET
            && size_of::<LaunchAttribute>() == ATTRIBUTE_SIZE
);

constants! {
    COUNT_OFFSET: usize = 48, "offsetof(CUlaunchConfig, numAttrs)";
    VALUE_OFFSET: usize = 8, "offsetof(CUlaunchAttribute, value.clusterDim)";
    ATTRIBUTE_SIZE: usize = 72, "sizeof(CUlaunchAttribute)";
    CLUSTER_SIZE: c_int = 4, "CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION";
    ALLOWS_LARGE_CLUSTERS: c_int = 14, "CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED";
    MOST_THREADS: c_int = 0, "CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK" | "HIP_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK";
    STATIC_SHARED: c_int = 1, "CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES" | "HIP_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES";
    LOCAL: c_int = 3, "CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES" | "HIP_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES";
    REGISTERS: c_int = 4, "CU_FUNC_ATTRIBUTE_NUM_REGS" | "HIP_FUNC_ATTRIBUTE_NUM_REGS";
    MOST_DYNAMIC_SHARED: c_int = 8, "CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES";
    CUDA_CARD_SHARED: c_int = 97, "CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN";
    HIP_CARD_SHARED: c_int = 74, "hipDeviceAttributeMaxSharedMemoryPerBlock";
}
