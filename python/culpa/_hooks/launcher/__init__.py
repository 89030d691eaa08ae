"""The hook around any launcher of a kernel."""
