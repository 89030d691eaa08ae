"""Times hunts beside the peers, and beside one plain compile and run, which no hunt can beat.

Each time is that of whole processes, with every cache empty. Arguments choose the work by name.
"""

import sys
import tempfile
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests" / "python"))

import _onnx_hunts
import _torch_hunts

WORK = {each.__name__: each for each in (*_onnx_hunts.WORK, *_torch_hunts.WORK)}


def main(names: list[str]) -> None:
    if unknown := set(names) - WORK.keys():
        sys.exit(f"There is no work called {min(unknown)}; expected one of {', '.join(WORK)}.")
    print("| Work | culpa | Against | Ratio | Goal |\n|---|---|---|---|---|")
    profiles = {}
    for name in names or WORK:
        with tempfile.TemporaryDirectory() as folder:
            for row in WORK[name](Path(folder)):
                print(row, flush=True)
                if row.profile:
                    profiles[row.work] = row.profile
    for work, profile in profiles.items():
        print(f"\n{work}:\n{profile}")


if __name__ == "__main__":
    main(sys.argv[1:])
