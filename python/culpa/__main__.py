"""The `culpa` command."""

import os
import sys

from culpa import _core


def main() -> int:
    return _core.command_line([os.fsencode(argument) for argument in sys.argv[1:]])


if __name__ == "__main__":
    sys.exit(main())
