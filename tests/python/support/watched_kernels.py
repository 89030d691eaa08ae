"""Programs for `check_kernels` that need a process of their own. Each prints its report."""

import runpy
import sys

import torch

import culpa


def use_triton_interpreter():
    """Has Inductor write Triton for the CPU. TRITON_INTERPRET must be set."""
    import torch.utils._triton

    torch._inductor.config.cpu_backend = "triton"
    torch.utils._triton.triton_hash_with_backend = lambda: "interpreter"


def triton_relu():
    def model(x, w):
        return ((x @ w + 1) @ w).relu().sum(0, keepdim=True) @ w * 2

    use_triton_interpreter()
    torch._inductor.config.triton.inject_relu_bug_TESTING_ONLY = "accuracy"
    return model, (torch.randn(8, 32), torch.randn(32, 32) / 6)


def main(program):
    torch.manual_seed(0)
    model, args = triton_relu() if program == "triton" else runpy.run_path(program)["build"]()
    expected = model(*(each.clone() for each in args))
    with culpa.check_kernels(on_mismatch="fallback", quiet=True) as run, torch.no_grad():
        actual = torch.compile(model)(*args)
    torch.testing.assert_close(actual, expected, rtol=1e-4, atol=1e-4)
    print(run.report.to_json())


if __name__ == "__main__":
    main(sys.argv[1])
