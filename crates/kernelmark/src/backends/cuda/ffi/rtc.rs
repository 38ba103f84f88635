//! The run-time compilers: `nvrtc.h` and `hiprtc.h`.

use std::ffi::{c_char, c_int};

use super::{Handle, Status};

type Text = *const c_char;

functions! {
    Rtc {
        version(*mut c_int, *mut c_int) = "nvrtcVersion" | "hiprtcVersion";
        error_name(Status) -> Text = "nvrtcGetErrorString" | "hiprtcGetErrorString";
        create(*mut Handle, Text, Text, c_int, *const Text, *const Text) = "nvrtcCreateProgram" | "hiprtcCreateProgram";
        destroy(*mut Handle) = "nvrtcDestroyProgram" | "hiprtcDestroyProgram";
        add_name(Handle, Text) = "nvrtcAddNameExpression" | "hiprtcAddNameExpression";
        compile(Handle, c_int, *const Text) = "nvrtcCompileProgram" | "hiprtcCompileProgram";
        symbol(Handle, Text, *mut Text) = "nvrtcGetLoweredName" | "hiprtcGetLoweredName";
        log_size(Handle, *mut usize) = "nvrtcGetProgramLogSize" | "hiprtcGetProgramLogSize";
        log(Handle, *mut c_char) = "nvrtcGetProgramLog" | "hiprtcGetProgramLog";
        binary_size(Handle, *mut usize) = "nvrtcGetCUBINSize" | "hiprtcGetCodeSize";
        binary(Handle, *mut c_char) = "nvrtcGetCUBIN" | "hiprtcGetCode";
    }
}

functions! {
    NvrtcOnly {
        architecture_count(*mut c_int) = "nvrtcGetNumSupportedArchs";
        architectures(*mut c_int) = "nvrtcGetSupportedArchs";
        ptx_size(Handle, *mut usize) = "nvrtcGetPTXSize";
        ptx(Handle, *mut c_char) = "nvrtcGetPTX";
    }
}
