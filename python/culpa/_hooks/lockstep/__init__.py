"""The hook that runs each dispatched PyTorch op on a target, beside eager."""
