"""Has pytest run each point of a `culpa.golden.Test` as a test of its own."""

import sys
from pathlib import Path
from typing import Any

import pytest

VARIABLES = {
    "culpa_compile_only": "CULPA_COMPILE_ONLY",
    "culpa_device": "CULPA_DEVICE",
    "culpa_seed": "CULPA_SEED",
}


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("culpa", "golden tests of kernels")
    group.addoption(
        "--culpa-compile-only", action="store_const", const=1, help="compile, and run nothing"
    )
    group.addoption("--culpa-device", metavar="DEVICE", help="as in opencl:1 or cuda")
    group.addoption("--culpa-seed", type=int, metavar="N", help="the seed of the inputs")


def pytest_configure(config: pytest.Config) -> None:
    # The environment also reaches `check` within a plain test function.
    patch = pytest.MonkeyPatch()
    config.add_cleanup(patch.undo)
    for option, variable in VARIABLES.items():
        if (value := config.getoption(option)) is not None:
            patch.setenv(variable, str(value))


@pytest.hookimpl(tryfirst=True)
def pytest_pycollect_makeitem(collector: Any, name: str, obj: object) -> list[pytest.Item] | None:
    golden = sys.modules.get("culpa.golden")
    if golden is None or not collector.funcnamefilter(name):
        return None
    tests: dict[Any, Any] = obj if isinstance(obj, dict) else {"": obj}
    if not tests or not all(isinstance(test, golden.Test) for test in tests.values()):
        return None
    return [
        PointItem.from_parent(
            collector,
            name=f"{name}[{f'{key}-' if key != '' else ''}{point}]",
            test=test,
            point=point,
        )
        for key, test in tests.items()
        for point in test.points()
    ]


class PointItem(pytest.Item):
    def __init__(self, *, test: Any, point: str, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._test, self._point = test, point

    def runtest(self) -> None:
        report = self._test.check(point=self._point)
        if report.verdict == "inconclusive":
            pytest.skip("; ".join(each.reason for each in report.unchecked))
        if report.verdict == "fail":
            pytest.fail(str(report), pytrace=False)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.name
