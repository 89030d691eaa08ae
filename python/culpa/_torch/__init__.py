"""The part of the PyTorch front end that must call PyTorch. It is imported on first use."""
