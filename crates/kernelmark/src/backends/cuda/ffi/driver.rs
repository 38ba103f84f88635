//! The CUDA driver and the HIP runtime: `cuda.h` and `hip_runtime_api.h`.

use std::ffi::{c_char, c_int, c_uint, c_void};

use super::{Handle, Status};

/// An address on the device. HIP makes it a pointer, which is passed the same way.
pub type Address = u64;

functions! {
    /// What the two have in common.
    Common {
        init(c_uint) = "cuInit" | "hipInit";
        version(*mut c_int) = "cuDriverGetVersion" | "hipDriverGetVersion";
        device_count(*mut c_int) = "cuDeviceGetCount" | "hipGetDeviceCount";
        device(*mut c_int, c_int) = "cuDeviceGet" | "hipDeviceGet";
        device_name(*mut c_char, c_int, c_int) = "cuDeviceGetName" | "hipDeviceGetName";
        bus_id(*mut c_char, c_int, c_int) = "cuDeviceGetPCIBusId" | "hipDeviceGetPCIBusId";
        attribute(*mut c_int, c_int, c_int) = "cuDeviceGetAttribute" | "hipDeviceGetAttribute";
        synchronize() = "cuCtxSynchronize" | "hipDeviceSynchronize";

        memory_info(*mut usize, *mut usize) = "cuMemGetInfo_v2" | "hipMemGetInfo";
        allocate(*mut Address, usize) = "cuMemAlloc_v2" | "hipMalloc";
        free(Address) = "cuMemFree_v2" | "hipFree";
        fill(Address, u8, usize, Handle) = "cuMemsetD8Async" | "hipMemsetD8Async";
        upload(Address, *const c_void, usize, Handle) = "cuMemcpyHtoDAsync_v2" | "hipMemcpyHtoDAsync";
        download(*mut c_void, Address, usize, Handle) = "cuMemcpyDtoHAsync_v2" | "hipMemcpyDtoHAsync";
        allocate_host(*mut Handle, usize, c_uint) = "cuMemHostAlloc" | "hipHostMalloc";
        free_host(Handle) = "cuMemFreeHost" | "hipHostFree";
        map_host(*mut Address, Handle, c_uint) = "cuMemHostGetDevicePointer_v2" | "hipHostGetDevicePointer";

        create_stream(*mut Handle, c_uint) = "cuStreamCreate" | "hipStreamCreateWithFlags";
        destroy_stream(Handle) = "cuStreamDestroy_v2" | "hipStreamDestroy";
        wait_for_stream(Handle) = "cuStreamSynchronize" | "hipStreamSynchronize";
        create_event(*mut Handle, c_uint) = "cuEventCreate" | "hipEventCreateWithFlags";
        destroy_event(Handle) = "cuEventDestroy_v2" | "hipEventDestroy";
        record_event(Handle, Handle) = "cuEventRecord" | "hipEventRecord";
        wait_for_event(Handle) = "cuEventSynchronize" | "hipEventSynchronize";
        // Not `_v2`, which drivers before 12.8 lack.
        elapsed_ms(*mut f32, Handle, Handle) = "cuEventElapsedTime" | "hipEventElapsedTime";

        load_module(*mut Handle, *const c_void) = "cuModuleLoadData" | "hipModuleLoadData";
        unload_module(Handle) = "cuModuleUnload" | "hipModuleUnload";
        function(*mut Handle, Handle, *const c_char) = "cuModuleGetFunction" | "hipModuleGetFunction";
        launch(
            Handle, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, Handle,
            *mut *mut c_void, *mut *mut c_void
        ) = "cuLaunchKernel" | "hipModuleLaunchKernel";

        begin_capture(Handle, c_int) = "cuStreamBeginCapture_v2" | "hipStreamBeginCapture";
        end_capture(Handle, *mut Handle) = "cuStreamEndCapture" | "hipStreamEndCapture";
        destroy_graph(Handle) = "cuGraphDestroy" | "hipGraphDestroy";
        instantiate(*mut Handle, Handle, u64) = "cuGraphInstantiateWithFlags" | "hipGraphInstantiateWithFlags";
        replay(Handle, Handle) = "cuGraphLaunch" | "hipGraphLaunch";
        destroy_instance(Handle) = "cuGraphExecDestroy" | "hipGraphExecDestroy";
    }
}

functions! {
    /// Moves a graph to the device, which its first replay would otherwise do.
    GraphUpload {
        upload(Handle, Handle) = "cuGraphUpload";
    }
}

functions! {
    CudaOnly {
        error_name(Status, *mut *const c_char) = "cuGetErrorName";
        retain_context(*mut Handle, c_int) = "cuDevicePrimaryCtxRetain";
        release_context(c_int) = "cuDevicePrimaryCtxRelease_v2";
        current_context(*mut Handle) = "cuCtxGetCurrent";
        set_context(Handle) = "cuCtxSetCurrent";
        context_of(Handle, *mut Handle) = "cuStreamGetCtx";
        current_device(*mut c_int) = "cuCtxGetDevice";
    }
}

functions! {
    HipOnly {
        error_name(Status) -> *const c_char = "hipGetErrorName";
        current_device(*mut c_int) = "hipGetDevice";
        set_device(c_int) = "hipSetDevice";
        device_of(Handle) -> c_int = "hipGetStreamDeviceId";
    }
}

constants! {
    INVALID_VALUE: Status = 1, "CUDA_ERROR_INVALID_VALUE" | "hipErrorInvalidValue";
    OUT_OF_MEMORY: Status = 2, "CUDA_ERROR_OUT_OF_MEMORY" | "hipErrorOutOfMemory";
    DEINITIALIZED: Status = 4, "CUDA_ERROR_DEINITIALIZED" | "hipErrorDeinitialized";
    INVALID_CONFIGURATION: Status = 9, "hipErrorInvalidConfiguration";
    STUB_LIBRARY: Status = 34, "CUDA_ERROR_STUB_LIBRARY";
    DEVICE_UNAVAILABLE: Status = 46, "CUDA_ERROR_DEVICE_UNAVAILABLE";
    NO_DEVICE: Status = 100, "CUDA_ERROR_NO_DEVICE" | "hipErrorNoDevice";
    INVALID_DEVICE: Status = 101, "CUDA_ERROR_INVALID_DEVICE" | "hipErrorInvalidDevice";
    INVALID_IMAGE: Status = 200, "CUDA_ERROR_INVALID_IMAGE" | "hipErrorInvalidImage";
    NO_BINARY: Status = 209, "CUDA_ERROR_NO_BINARY_FOR_GPU" | "hipErrorNoBinaryForGpu";
    UNCORRECTABLE: Status = 214, "CUDA_ERROR_ECC_UNCORRECTABLE" | "hipErrorECCNotCorrectable";
    PTX_TOO_NEW: Status = 222, "CUDA_ERROR_UNSUPPORTED_PTX_VERSION";
    NOT_FOUND: Status = 500, "CUDA_ERROR_NOT_FOUND" | "hipErrorNotFound";
    ILLEGAL_ADDRESS: Status = 700, "CUDA_ERROR_ILLEGAL_ADDRESS" | "hipErrorIllegalAddress";
    OUT_OF_RESOURCES: Status = 701, "CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES" | "hipErrorLaunchOutOfResources";
    LAUNCH_TIMEOUT: Status = 702, "CUDA_ERROR_LAUNCH_TIMEOUT" | "hipErrorLaunchTimeOut";
    CONTEXT_DESTROYED: Status = 709, "CUDA_ERROR_CONTEXT_IS_DESTROYED" | "hipErrorContextIsDestroyed";
    MISALIGNED_ADDRESS: Status = 716, "CUDA_ERROR_MISALIGNED_ADDRESS";
    LAUNCH_FAILED: Status = 719, "CUDA_ERROR_LAUNCH_FAILED" | "hipErrorLaunchFailure";
    DRIVER_MISMATCH: Status = 803, "CUDA_ERROR_SYSTEM_DRIVER_MISMATCH";
    UNKNOWN: Status = 999, "CUDA_ERROR_UNKNOWN" | "hipErrorUnknown";

    NON_BLOCKING: c_uint = 1, "CU_STREAM_NON_BLOCKING" | "hipStreamNonBlocking";
    UNTIMED_EVENT: c_uint = 2, "CU_EVENT_DISABLE_TIMING" | "hipEventDisableTiming";
    CAPTURE_THREAD_LOCAL: c_int = 1, "CU_STREAM_CAPTURE_MODE_THREAD_LOCAL" | "hipStreamCaptureModeThreadLocal";
    CUDA_SHARED_WITH_HOST: c_uint = 2, "CU_MEMHOSTALLOC_DEVICEMAP";
    /// Coherent, or a running kernel would never see the host's write.
    HIP_SHARED_WITH_HOST: c_uint = 0x4000_0002, "hipHostMallocMapped | hipHostMallocCoherent";

    CUDA_MULTIPROCESSORS: c_int = 16, "CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT";
    CUDA_L2_SIZE: c_int = 38, "CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE";
    CUDA_MAJOR: c_int = 75, "CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR";
    CUDA_MINOR: c_int = 76, "CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR";
    HIP_MULTIPROCESSORS: c_int = 63, "hipDeviceAttributeMultiprocessorCount";
    HIP_L2_SIZE: c_int = 19, "hipDeviceAttributeL2CacheSize";
    HIP_MAJOR: c_int = 23, "hipDeviceAttributeComputeCapabilityMajor";
    HIP_MINOR: c_int = 61, "hipDeviceAttributeComputeCapabilityMinor";
}
