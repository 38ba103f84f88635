//! The CPU's built-in kernels, and the starter files in C.

use crate::Folder;
use crate::extremes::assert_right_at_extremes;

#[test]
fn the_lowest_float_masks_nan_and_far_tails_give_the_right_answers() {
    let folder = Folder::new();
    let kernels = ["tuned", "tuned[isa=portable]", "tuned[threads=5]", "unfused", "naive"];
    for kernel in kernels.into_iter().chain(cfg!(unix).then_some(".c")) {
        assert_right_at_extremes("cpu", kernel, |args| folder.outcome(args));
    }
}
