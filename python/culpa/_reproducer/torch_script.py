"""The script for a bug that showed in a script of the user's, which calls `torch.compile`."""

import ast
import re
import textwrap
from pathlib import Path

from .plan import NoPlainFormError, Plan
from .script import Script, assertion
from .tidy import INDENT
from .values import TorchSource

# What a longer script prints is no reproducer that anyone would read.
MOST_LINES = 150
IMPORT = re.compile(r"^(?:from [\w.]+ )?import [\w., ]+\n", re.MULTILINE)
EAGER_DRAWS = ["import torch._inductor.config", "torch._inductor.config.fallback_random = True"]
COMPILE = re.compile(r"\btorch\.compile\b")
PRINTED_NUMBERS = """
def no_compile(model=None, **options):
    return no_compile if model is None else model

def printed_numbers(torch_compile):
    for seed in (random.seed, np.random.seed, torch.manual_seed):
        seed(0)
    with contextlib.redirect_stdout(io.StringIO()) as out:
        script(torch_compile)
    return list(map(float, re.findall("-?[0-9]+[.]?[0-9]*(?:e[-+][0-9]+)?|nan", out.getvalue())))
"""
FIRST_IN_SAME_MEMORY = """
tensors = filter(torch.is_tensor, (*inputs, *results))
addresses = [each.untyped_storage().data_ptr() for each in tensors]
return [addresses.index(each) for each in addresses]
"""
# PyTorch prints four decimals.
LAST_DIGIT = 2e-4


def of_function(plan: Plan) -> Script:
    """Its program is one that _script/program.py wrote."""
    *definitions, last = ast.parse(plan.program.read_bytes()).body
    run, compiled = definitions[-1], ast.unparse(last).removeprefix("print(").removesuffix(")")
    assert isinstance(run, ast.FunctionDef)
    if plan.kind == "aliasing":
        run.body[-1:] = ast.parse(FIRST_IN_SAME_MEMORY).body
    elif plan.comparison:
        value = value_labelled(plan.comparison["output"], definitions)
        run.body[-1:] = ast.parse(f"return {value}").body
    script = Script(set_up=list(map(ast.unparse, definitions)), calls=[f"actual = {compiled}"])
    if plan.kind == "aliasing":
        script.set_up.append("expected = run(forward)")
        script.assertion = "assert actual == expected, (actual, expected)"
    elif plan.comparison:
        script.assertion = assertion(plan, script, TorchSource(), "run(forward)")
    elif plan.experiment["is_failure_to_run"]:
        script.set_up.append("run(forward)")
        script.calls = [compiled]
    else:
        raise NoPlainFormError
    return script


def value_labelled(label: str, definitions: list[ast.stmt]) -> str:
    """An argument is labelled by its name, or by its position."""
    forward = next(each for each in definitions if getattr(each, "name", "") == "forward")
    assert isinstance(forward, ast.FunctionDef)
    name = label.removeprefix("gradient of ")
    for k, parameter in enumerate(forward.args.args):
        if name in (parameter.arg, f"input {k}"):
            return f"inputs[{k}]" + ".grad" * (name != label)
    if not re.fullmatch(r"result\[\d+\]", label):
        raise NoPlainFormError
    return label.replace("result", "results")


def of_whole_script(plan: Plan) -> Script:
    """It compares the numbers that the script prints, with compiling and without."""
    experiment = plan.experiment
    text = Path(experiment["directory"], experiment["command"][0]).read_text(encoding="utf-8-sig")
    reads_its_place = re.search(r"\b(__file__|argv|argparse)\b", text)
    if reads_its_place or len(experiment["command"]) > 1 or text.count("\n") > MOST_LINES:
        raise NoPlainFormError
    imports = IMPORT.findall(text)
    body = re.sub(r"\n{3,}", "\n\n", COMPILE.sub("torch_compile", IMPORT.sub("", text))).strip()
    script = Script(set_up=[*imports, PRINTED_NUMBERS])
    script.verbatim = "def script(torch_compile):\n" + textwrap.indent(body, INDENT)
    if experiment["is_random"]:
        script.set_up += EAGER_DRAWS
    if experiment["is_failure_to_run"]:
        script.set_up.append("printed_numbers(no_compile)")
        script.calls = ["printed_numbers(torch.compile)"]
        return script
    script.set_up.append("expected = printed_numbers(no_compile)")
    # A script that prints timings, say, differs even from itself.
    script.set_up.append("np.testing.assert_equal(printed_numbers(no_compile), expected)")
    script.calls = ["actual = printed_numbers(torch.compile)"]
    tolerance = f"rtol={experiment['rounding']:.1g}, atol={LAST_DIGIT}"
    script.assertion = f"np.testing.assert_allclose(actual, expected, {tolerance})"
    return script
