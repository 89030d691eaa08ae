"""The line of source that a PyTorch culprit is given."""

from types import SimpleNamespace

import pytest
import torch
from culpa._observe.frames import source_of

OWN = '  File "net.py", line 7, in forward\n    return self.bert(x)\n'
LIBRARY = '  File "/env/site-packages/bert.py", line 70, in forward\n    x = gelu(x)\n'
PYTORCH = f'  File "{torch.nn.functional.__file__}", line 9, in gelu\n    return op(x)\n'


@pytest.mark.parametrize(
    ("trace", "source"),
    [
        (OWN + PYTORCH, "net.py:7: return self.bert(x)"),
        (LIBRARY + PYTORCH, "/env/site-packages/bert.py:70: x = gelu(x)"),
        (OWN + LIBRARY, "/env/site-packages/bert.py:70: x = gelu(x) (called from net.py:7)"),
        (PYTORCH, ""),
    ],
)
def test_a_line_of_a_library_comes_with_the_users_own(trace, source):
    assert source_of(SimpleNamespace(meta={"stack_trace": trace})) == source
