"""Runs a user's script for a hunt, and stops it at each compiled call and each backward pass.

The C++ library carries this folder as text, so it imports only what the library carries too.
"""
