"""Models and helpers shared by the tests."""

import os

# The frameworks read these when they are imported, and child processes inherit them.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
os.environ["CI"] = "true"  # openvino-telemetry has no variable of its own, but is silent in CI.
