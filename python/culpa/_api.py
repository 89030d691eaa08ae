"""What `culpa` itself exports."""

from culpa._compare import Comparison as Comparison
from culpa._compare import assert_close as assert_close
from culpa._compare import compare as compare
from culpa._find_culprits import find_culprits as find_culprits
from culpa._hooks.api import check_kernels as check_kernels
from culpa._hooks.api import checked as checked
from culpa._hooks.api import lockstep as lockstep
from culpa._hunt import hunt as hunt
