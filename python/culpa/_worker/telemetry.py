"""culpa sends nothing anywhere, and neither should a framework in a process that culpa starts."""

import os


def switch_off_telemetry() -> None:
    """For frameworks that a user's tool or script imports. A back end sees to its own."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
