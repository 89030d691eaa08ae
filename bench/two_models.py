"""Times the comparison of two implementations beside one plain run of both.

All are whole processes, which import their frameworks and load their models.
"""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from _timing import best_times

EXAMPLE = Path(__file__).parents[1] / "examples" / "port.py"
CULPA = Path(sys.executable).with_name("culpa")
FAULTS = {
    "None": ("", ""),
    "ReLU for SiLU in all 30 layers": ("nn.SiLU()", "nn.ReLU()"),
    "RoPE interleaved in all 30 layers": ("x.chunk(2, -1)", "x[..., ::2], x[..., 1::2]"),
    "A wrong epsilon in all 61 norms": ("config.rms_norm_eps", "1e-6"),
}
PLAIN_RUN = """
import port, torch
with torch.no_grad():
    for model, args in (port.original(), port.rewrite()):
        model(*args)
"""


def run(command: list[str | Path], folder: str, exit_code: int) -> None:
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if done.returncode != exit_code:
        sys.exit(f"exit code {done.returncode}, expected {exit_code}:\n{done.stdout}{done.stderr}")


if __name__ == "__main__":
    print("| Fault in the rewrite of SmolLM2 | Hunt | Plain run of both | Ratio |")
    print("|---|---|---|---|")
    for title, (right, wrong) in FAULTS.items():
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "port.py").write_text(EXAMPLE.read_text().replace(right, wrong))
            command = [CULPA, "hunt", "port.py:rewrite", "--reference-model", "port.py:original"]
            actions = [
                partial(run, command, folder, 1 if wrong else 0),
                partial(run, [sys.executable, "-c", PLAIN_RUN], folder, 0),
            ]
            hunt, plain = best_times(list(actions), 1)
            print(f"| {title} | {hunt:.1f} s | {plain:.1f} s | {hunt / plain:.1f} |", flush=True)
