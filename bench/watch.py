"""Times lockstep and `culpa.checked` beside the same work unchecked."""

from functools import partial

import timm
import torch
from _timing import best_times

import culpa


def time_lockstep(target: str) -> None:
    model = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
    step = partial(model, torch.randn(1, 3, 224, 224))
    (plain,) = best_times([step], 5)
    with culpa.lockstep(target, quiet=True) as run:
        step()
        assert run.report.verdict == "pass"  # Reading the report has every op compiled.
        (watched,) = best_times([step], 3)
    print(f"| Lockstep on `{target}`, resnet18 | {watched / plain:.1f} |", flush=True)


def time_checked() -> None:
    x, w = torch.randn(256, 1024), torch.randn(1024, 1024)
    kernel = culpa.checked(lambda x, w: (w.T @ x.T).T, torch.matmul)
    plain, watched = best_times([partial(torch.matmul, x, w), partial(kernel, x, w)], 10)
    assert kernel.report.verdict == "pass"
    print(f"| `checked`, a 256 by 1,024 by 1,024 matmul | {watched / plain:.1f} |", flush=True)


if __name__ == "__main__":
    print("| Hook | Times as long as unchecked |\n|---|---|")
    with torch.no_grad():
        time_lockstep("eager")
        time_lockstep("iree")
        time_checked()
