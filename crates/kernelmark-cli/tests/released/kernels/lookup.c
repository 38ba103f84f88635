// [kernelmark]
// pattern = "lookup"
// entry = "lookup"
// args = ["table", "ids", "signs", "counts", "out", "total", "copy", "n", "f32:gain"]
// tensors.table = { shape = ["rows"], range = [-4, 4], role = "in" }
// tensors.ids = { shape = ["n"], dtype = "i64", range = [0, "rows - 1"] }
// tensors.signs = { shape = ["n"], dtype = "i8", role = "input" }
// tensors.counts = { shape = ["n"], dtype = "i32", role = "output" }
// tensors.out = { shape = ["n"] }
// tensors.total = { shape = [1], role = "inout" }
// tensors.copy = { shape = ["n"], role = "scratch" }
// defaults = { rows = 50, gain = 0.5 }
// flops = "2 * n"
// bytes = "17 * n"
// out_init = "nan"

#include "lookup.h"
