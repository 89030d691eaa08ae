"""Writes the script that shows a bug, as an engineer would have written it by hand.

It needs only NumPy, and `onnx` for an ONNX model. What it writes are drafts: culpa runs them in
turn, and keeps the first that fails as the culprit does.
"""
