// A file that the flags name is part of the kernel.
