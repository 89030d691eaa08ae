"""The hook on the kernels that Inductor launches.

While a graph is compiled, `hooks` tell `bindings` which buffer holds each FX node's value, and tell
`planner` what each launch writes. The planner has `slicing` cut the FX nodes between a launch's
inputs and its outputs, and adds a line after the launch in the generated wrapper. At run time that
line calls `execution`, which has `reference` run the slice. `whole` compares entire graphs.
"""

from culpa._hooks.inductor.run import KernelRun

__all__ = ["KernelRun"]
