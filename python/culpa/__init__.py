"""Names the ops that a compiler or runtime gets wrong."""

from culpa._compare import Comparison, assert_close, compare
from culpa._find_culprits import find_culprits
from culpa._hunt import hunt

__all__ = ["Comparison", "assert_close", "compare", "find_culprits", "hunt"]
