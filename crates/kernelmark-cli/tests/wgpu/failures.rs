//! Limits, errors and a lost device: each gives a reason, and no time.

use kernelmark::device::KernelChoice;
use kernelmark::wgpu_31::{do_bench, wgpu};
use kernelmark::{Device, ErrorKind, Status, Timing, run_benchmark};

use crate::spin::Spin;
use crate::support::{Own, assert_mentions, assert_ok, brief, case, check};

#[track_caller]
fn assert_skipped(device: &dyn Device, text: &str, reason: &str) {
    let result = run_benchmark(&case(text), device, &brief()).unwrap();
    assert_eq!((result.status, result.median_ns), (Status::Skipped, None), "{:?}", result.reason);
    assert_mentions(&result.reason, reason);
}

#[test]
fn tensors_larger_than_a_binding_are_split_or_skipped() {
    let small = |request: &mut wgpu::DeviceDescriptor| {
        request.required_limits.max_storage_buffer_binding_size = 1 << 16
    };
    let Some(own) = Own::altered(small) else { return };
    let device = own.backend();
    for (text, shaders) in [
        ("gemv:k=701,n=50", "gemv + gemv + gemv + merge"),
        ("matmul_bias_relu:m=5,n=100,k=200", "gemm 64×64 + gemm 64×64 + merge"),
        ("saxpy:n=20001", "elementwise + elementwise"),
        ("layer_norm:rows=300,cols=63", "norm + norm"),
        ("softmax:rows=600,cols=63,dtype=bf16", "softmax + softmax"),
    ] {
        let result = check(&device, "tuned", &case(text));
        assert_ok(&result);
        assert_mentions(&result.detail, shaders);
    }
    assert_skipped(&device, "matmul:m=200,n=200,k=4", "needs a binding of");
    assert_skipped(&device, "softmax:rows=1,cols=20000", "needs a binding of");
}

#[test]
fn a_long_grid_is_folded_or_skipped() {
    let short = |request: &mut wgpu::DeviceDescriptor| {
        request.required_limits.max_compute_workgroups_per_dimension = 16
    };
    let Some(own) = Own::altered(short) else { return };
    let device = own.backend();
    // The last line of the grid has workgroups to spare, which must not add a second time.
    assert_ok(&check(&device, "tuned", &case("saxpy:n=37000")));
    assert_skipped(&device, "softmax:rows=257,cols=4", "257 workgroups");
}

#[test]
fn what_the_device_lacks_is_skipped_with_the_reason() {
    let Some(own) = Own::altered(|request| {
        request.required_features = wgpu::Features::empty();
        request.required_limits.max_buffer_size = 1 << 20;
        request.required_limits.max_compute_invocations_per_workgroup = 128;
    }) else {
        return;
    };
    let device = own.backend();
    assert_skipped(&device, "gelu:n=8,dtype=f16", "no f16");
    assert_skipped(&device, "gelu:n=300000", "needs a buffer of");
    assert_skipped(&device, "matmul:size=8", "256 threads");
    let kind = |text| {
        device.kernel(&KernelChoice::parse(text, 1).unwrap()).err().map(|error| error.kind())
    };
    assert_eq!(kind("openblas"), Some(ErrorKind::Unsupported));
    assert_eq!(kind("tuned[bounds_checks=maybe]"), Some(ErrorKind::Invalid));
}

#[test]
fn buffers_copy_from_any_byte_and_refuse_to_pass_their_end() {
    let Some(own) = Own::open() else { return };
    let buffer = own.backend().allocate(16).unwrap();
    let mut expected = [0; 16];
    for (value, (offset, len)) in (1..).zip([(0, 16), (2, 12), (5, 2), (7, 2), (15, 1), (3, 0)]) {
        buffer.write(offset, &vec![value; len]).unwrap();
        expected[offset..][..len].fill(value);
        let mut found = [0; 15];
        buffer.read(1, &mut found).unwrap();
        assert_eq!(found, expected[1..]);
    }
    assert_eq!(buffer.write(14, &[0; 4]).unwrap_err().kind(), ErrorKind::Invalid);
    assert_eq!(buffer.read(usize::MAX, &mut [0; 4]).unwrap_err().kind(), ErrorKind::Invalid);
}

#[test]
fn a_validation_error_is_an_error_and_the_device_lives_on() {
    let Some(own) = Own::open() else { return };
    let no_pipeline = |encoder: &mut wgpu::CommandEncoder| {
        encoder.begin_compute_pass(&Default::default()).dispatch_workgroups(1, 1, 1);
    };
    let error = do_bench(&own.device, &own.queue, no_pipeline, &brief()).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Failed);
    assert_mentions([error.message()], "pipeline");
    assert_ok(&check(&own.backend(), "tuned", &case("saxpy:n=1027")));
}

#[test]
fn a_device_lost_while_timing_gives_no_time() {
    let Some(own) = Own::open() else { return };
    let (spin, mut calls) = (Spin::new(&own, 16), 0);
    let dies = |encoder: &mut wgpu::CommandEncoder| {
        spin.record(encoder, 1);
        calls += 1;
        if calls == 5 {
            own.device.destroy();
        }
    };
    let error = do_bench(&own.device, &own.queue, dies, &brief()).unwrap_err();
    assert_mentions([error.message()], "the device was lost");
    for timing in [Timing::Kernel, Timing::Dispatch, Timing::EndToEnd] {
        let result =
            run_benchmark(&case("saxpy:n=64"), &own.backend(), &brief().timing(timing)).unwrap();
        assert_eq!((result.status, result.median_ns), (Status::Failed, None));
        assert_mentions(&result.reason, "the device was lost");
    }
}

#[test]
fn running_out_of_memory_is_an_error_and_the_device_lives_on() {
    let Some(own) = Own::open() else { return };
    assert_eq!(own.backend().allocate(usize::MAX).err().unwrap().kind(), ErrorKind::Unsupported);
    assert_skipped(&own.backend(), "matmul:size=1000000", "needs");
    // A driver's own refusal would take exhausting the machine, so it is reported on its behalf.
    let core = own.device.as_core().unwrap();
    let refused = |_: &mut wgpu::CommandEncoder| {
        core.handle_error(wgpu::wgc::device::DeviceError::OutOfMemory, None, "create_buffer")
    };
    let error = do_bench(&own.device, &own.queue, refused, &brief()).unwrap_err();
    assert_mentions([error.message()], "ran out of memory");
    assert_ok(&check(&own.backend(), "tuned", &case("saxpy:n=1027")));
}
