"""Times a compiled ResNet-18 with and without `culpa.check_kernels`."""

from collections.abc import Callable
from typing import Any

import timm
import torch
from _timing import best_times

import culpa

ROUNDS = 20
CHECKS: dict[str, dict[str, Any]] = {
    "Checked, with given tolerances": {"rtol": 1e-4, "atol": 1e-4},
    "Checked, with measured noise": {},
}


def best_time(action: Callable[[], object]) -> float:
    """The first call compiles, and is compared end to end. It is not timed."""
    action()
    return best_times([action], ROUNDS)[0]


@torch.no_grad()
def main() -> None:
    torch.manual_seed(0)
    model = torch.compile(timm.create_model("resnet18.a1_in1k", pretrained=True).eval())
    image = torch.randn(1, 3, 224, 224)
    print(
        f"ResNet-18 on one image, {torch.get_num_threads()} threads; the best of {ROUNDS} runs.\n"
    )
    print("| Run | Time | Ratio |")
    print("|---|--:|--:|")

    unchecked = best_time(lambda: model(image))
    print(f"| Unchecked | {unchecked * 1e3:.1f} ms | |", flush=True)
    for case, options in CHECKS.items():
        with culpa.check_kernels(quiet=True, **options) as run:
            checked = best_time(lambda: model(image))
        assert run.report.verdict == "pass" and not run.report.unchecked, run.report
        print(f"| {case} | {checked * 1e3:.1f} ms | {checked / unchecked:.1f}x |", flush=True)


if __name__ == "__main__":
    main()
