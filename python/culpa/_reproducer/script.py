"""The frame that every script has: its imports, its exit codes and its one comparison."""

import ast
import sys
import textwrap
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .plan import NoPlainFormError, Plan
from .tidy import INDENT, Import, docstring, render, without_unused
from .values import NumpySource, TorchSource, number, saved_in

EXIT_CODES = "Exits with 1 while the bug is there, 0 once it is fixed, and 2 if it cannot tell."
# A script gets those of these that it uses.
MODULES = (
    "base64 contextlib faulthandler io ml_dtypes onnx os random re subprocess sys torch traceback"
)
AT_HAND = [
    *(f"import {name}" for name in MODULES.split()),
    "import numpy as np",
    "from pathlib import Path",
    "HERE = Path(__file__).resolve().parent",
]
GUARD = """\
except Exception as error:  # This is a fault of the set-up, and not the bug.
    traceback.print_exc()
    raise SystemExit(2) from error"""
IN_A_CHILD = """\
if len(sys.argv) == 1:  # The bug ends its process.
    code = subprocess.call([sys.executable, __file__, "child"])
    sys.exit(code if code in (0, 2) else 1)"""
IN_A_CHILDS_LOG = """\
if len(sys.argv) == 1:  # The failure is logged, and not raised.
    command = [sys.executable, __file__, "child"]
    child = subprocess.run(command, check=False, capture_output=True, text=True)
    print(child.stderr)
    sys.exit(child.returncode or int("{phrase}" in child.stderr))"""
IN_MANY_CHILDREN = """\
if len(sys.argv) == 1:  # The bug does not show in every process.
    codes = (subprocess.call([sys.executable, __file__, "child"]) for _ in range({attempts}))
    sys.exit(next((2 if code == 2 else 1 for code in codes if code), 0))"""


@dataclass
class Script:
    """Each list holds Python statements."""

    # Source that stands above all else, as it is.
    heading: str = ""
    set_up: list[str] = field(default_factory=list)
    # The framework's calls. If the bug is a wrong result, they set `actual`.
    calls: list[str] = field(default_factory=list)
    # Empty if the bug is that those calls fail.
    assertion: str = ""
    # Functions that go into the set-up as they are, with their comments.
    verbatim: str = ""

    def text(self, plan: Plan, *, may_start_children: bool = True) -> str:
        children = child_processes(plan) if may_start_children else ""
        calls = [*time_limit(plan), *self.calls]
        guarded, rest = (calls, [self.assertion]) if self.assertion else ([], calls)
        if plan.is_flaky and not may_start_children:
            again = textwrap.indent("\n".join([*guarded, *rest]), INDENT)
            guarded, rest = [], [f"for _ in range({plan.experiment['attempts']}):", again]
        last = ast.parse("\n".join(rest)).body
        frame = ast.parse(f"{self.verbatim}\n{children}\ntry:\n    pass\n{GUARD}").body
        standard, others, own = needed([*self.set_up, *guarded], [*last, *frame])
        body = [
            textwrap.indent(others, INDENT),
            textwrap.indent(self.verbatim, INDENT),
            render(own, INDENT),
        ]
        parts = [
            docstring(plan.title, EXIT_CODES),
            standard,
            self.heading,
            children,
            "try:\n" + "\n\n".join(filter(None, body)) + "\n" + GUARD,
            render(last),
        ]
        return "\n\n".join(filter(None, parts)) + "\n"


def needed(statements: list[str], users: list[ast.stmt]) -> tuple[str, str, list[ast.stmt]]:
    """What `users` need: imports from Python's own library, other imports, and the rest."""
    kept = without_unused(ast.parse("\n".join([*AT_HAND, *statements])).body, users)
    imports = sorted({ast.unparse(each) for each in kept if isinstance(each, Import)}, key=order)
    standard = [each for each in imports if order(each)[1] in sys.stdlib_module_names]
    others = [each for each in imports if each not in standard]
    rest = [each for each in kept if not isinstance(each, Import)]
    return "\n".join(standard), "\n".join(others), rest


def as_module(statements: list[str], exported: str = "") -> str:
    standard, others, rest = needed(statements, ast.parse(exported).body)
    return "\n\n".join(filter(None, [standard, others, render(rest)])) + "\n"


def order(statement: str) -> tuple[bool, str, str]:
    """As isort has it."""
    return statement.startswith("from"), statement.split()[1].partition(".")[0], statement


def child_processes(plan: Plan) -> str:
    if (phrase := plan.plain_calls.get("logged_failure")) and phrase in plan.message:
        return IN_A_CHILDS_LOG.format(phrase=phrase)
    if plan.is_flaky:
        return IN_MANY_CHILDREN.format(attempts=plan.experiment["attempts"])
    return IN_A_CHILD if plan.ends_process and plan.kind != "timeout" else ""


def time_limit(plan: Plan) -> list[str]:
    if plan.kind != "timeout":
        return []
    seconds = plan.experiment["compile_seconds"] + plan.experiment["run_seconds"]
    return [f"faulthandler.dump_traceback_later({seconds:.3g}, exit=True)"]


def assertion(
    plan: Plan, script: Script, source: NumpySource, computed: str = "", expected: Any = None
) -> str:
    """Compares `actual` with the expression `computed`, or else with the array `expected`."""
    comparison = plan.comparison
    assert comparison
    is_torch = isinstance(source, TorchSource)
    if comparison["is_of_types"] and not computed:
        wanted = f"({source.dtype(expected)}, {expected.shape})"
        got = "(actual.dtype, actual.shape)"
        return f"assert {got} == {wanted}, {got}"

    whole = (0, 0) if comparison["is_of_types"] else comparison["whole"]
    element, factor = comparison["element"], comparison["factor"]
    if element and not computed and source.room is not None and not source.is_short(expected):
        whole = None
    if element and not whole and not computed:
        index, atol = element
        value = number(expected[tuple(index)])
        return close(f"actual{index or [()]}.item()", value, 0, atol, is_torch)

    saved = saved_in("expected.npz", comparison["output"])
    script.set_up.append(
        f"expected = {computed or source.of(np.array(expected, order='C'), saved)}"
    )
    actual = "actual.cpu()" if is_torch and not computed else "actual"
    if whole:
        rtol, atol = whole
        return close(actual, "expected", rtol, atol, is_torch)
    if element:
        index, atol = element
        return close(f"actual{index or [()]}", f"expected{index or [()]}", 0, atol, is_torch)
    if factor is None:
        raise NoPlainFormError
    wide = "{}.double()" if is_torch else "{}.astype(float)"
    got, wanted = wide.format(actual), wide.format("expected")
    ratio = f"float(({got} * {wanted}).sum() / ({wanted} ** 2).sum())"
    return close(ratio, "1.0", 0, factor, is_torch)


def close(actual: str, expected: str, rtol: float, atol: float, is_torch: bool) -> str:
    tolerance = f"rtol={rtol:g}, atol={atol:g}"
    if is_torch:
        options = "" if expected.startswith("expected") else ", check_dtype=False"
        keywords = f"{tolerance}, equal_nan=True{options}"
        return f"torch.testing.assert_close({actual}, {expected}, {keywords})"
    if rtol == atol == 0:  # This one keeps every bit of a large integer, and takes strings.
        return f"np.testing.assert_array_equal({actual}, {expected})"
    return f"np.testing.assert_allclose({actual}, {expected}, {tolerance})"
