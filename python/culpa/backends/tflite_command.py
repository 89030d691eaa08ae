"""Any tool, reached through files, for a .tflite model."""

from .command import Backend

METADATA = {"name": "exec", "format": "tflite"}

__all__ = ["Backend"]
