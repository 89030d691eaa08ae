"""Scripts that compile and run a saved model, by a back end's `PlainCalls`."""

import re

from ..backends._plain_calls import PlainCalls
from .plan import Plan
from .script import Script, assertion
from .values import NumpySource, saved_in


def add_calls(
    script: Script, plan: Plan, calls: PlainCalls, source: NumpySource, reference: str = ""
) -> None:
    """Requires that the script defines the model and its inputs. `reference` is an expression for
    all the right outputs, if the script can compute them."""
    script.set_up[:0] = calls.get("imports", [])
    script.set_up.append(calls.get("set_up", ""))
    run, count = calls["run"], plan.call
    if "earlier_inputs" in plan.experiment:
        first = re.sub(r"\binputs\b", "earlier_inputs", f"{calls['compile']}\n{run}")
        script.calls.append(first)
        count -= 1
    else:
        script.calls.append(calls["compile"])
    if not plan.comparison:
        script.set_up.append(calls.get("device_check", ""))
        is_run = plan.kind not in ("compile-error", "unsupported") or calls.get("is_lazy")
        script.calls += [repeated(run, count)] if is_run and run else []
        return

    outputs = plan.arrays("expected.npz", "outputs")
    name = plan.comparison["output"]
    k, expected = list(outputs).index(name), outputs[name]
    pick = calls.get("result", "{run}[{k}]")
    pick = calls.get("only_result", pick) if len(outputs) == 1 else pick
    is_unsigned = getattr(expected, "dtype", None) is not None and expected.dtype.kind == "u"
    view = f".view(np.{expected.dtype.name})" if is_unsigned else ""
    result = pick.format(run=run, k=k, from_end=k - len(outputs), as_unsigned=view)
    script.calls.append(repeated(f"actual = {result}", count))
    script.assertion = assertion(plan, script, source, reference and f"{reference}[{k}]", expected)


def repeated(statement: str, count: int) -> str:
    return f"for _ in range({count}):\n    {statement}" if count > 1 else statement


def input_arrays(plan: Plan, source: NumpySource) -> dict[str, dict[str, str]]:
    """The source of each input, for the call that fails and for any earlier one."""
    files = {"inputs": "inputs.npz", "earlier_inputs": "earlier.npz"}
    return {
        key: {
            name: source.of(array, saved_in(file, name))
            for name, array in plan.arrays(file, key).items()
        }
        for key, file in files.items()
        if key in plan.experiment
    }


def input_dicts(plan: Plan, source: NumpySource, new_names: dict[str, str]) -> list[str]:
    statements = []
    for key, arrays in input_arrays(plan, source).items():
        items = (f"{new_names.get(name, name)!r}: {text}" for name, text in arrays.items())
        statements.append(f"{key} = {{{', '.join(items)}}}")
    return statements


def through_backend(plan: Plan, source: NumpySource) -> Script:
    """For any kind of program. It calls the back end itself, whose source is in backend.py."""
    experiment = plan.experiment
    script = Script(
        set_up=[f"path = HERE / {experiment['model']!r}", *input_dicts(plan, source, {})]
    )
    if not plan.comparison:  # A damaged file would make the calls fail too.
        for name, size in experiment["files"].items():
            script.set_up.append(f"assert (HERE / {name!r}).stat().st_size == {size}")
    if directory := experiment.get("directory"):
        script.set_up.append(f"with contextlib.suppress(OSError): os.chdir({directory!r})")
    outputs = [entry["name"] for entry in experiment["outputs"]]
    calls = PlainCalls(
        imports=["from backend import Backend"],
        set_up=f"backend = Backend({keywords(experiment['options'])})\nbackend.describe()",
        compile=f"compiled = backend.compile(str(path), inputs, {outputs})",
        run="compiled(list(inputs.values()))",
        is_lazy=True,
    )
    add_calls(script, plan, calls, source)
    return script


def keywords(options: dict[str, str]) -> str:
    return ", ".join(f"{key}={value!r}" for key, value in options.items())
