"""Sees what a piece of PyTorch code does: its results, its writes, its gradients and its ops.

The C++ library carries this folder as text, so it imports only what the library carries too.
"""
