"""The Python side of golden tests: it turns Python's functions into those that C++ calls."""
