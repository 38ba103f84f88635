"""Is this kernel right, and is it really faster than that one?

    def inputs():
        return torch.randn(512, 1024), torch.randn(1024)

    kernelmark.check(mine, inputs, reference=plain)   # a Result, not timed
    kernelmark.run(mine, inputs, reference=plain)     # checked, then timed
    kernelmark.compare(plain, mine, inputs)           # both checked, then a verdict on the second

The tolerance comes from the reference, so there is none to guess. A wrong kernel gets no time.
"""

from ._api import assert_right, check, compare, do_bench, run
from ._native import VERSION as __version__
from ._options import Keywords
from ._results import Comparison, Result

__all__ = [
    "Comparison",
    "Keywords",
    "Result",
    "__version__",
    "assert_right",
    "check",
    "compare",
    "do_bench",
    "run",
]
