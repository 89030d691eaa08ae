"""The script for a .tflite file, which has no text form."""

import base64
import textwrap

from .calls import add_calls, input_dicts
from .plan import NoPlainFormError, Plan
from .script import Script
from .tidy import WIDTH, text_block
from .values import NumpySource


def write(plan: Plan, source: NumpySource) -> Script:
    script, content = Script(), plan.program.read_bytes()
    if source.room is None:
        script.set_up.append(f"model = (HERE / {plan.program.name!r}).read_bytes()")
        script.set_up.append(f"assert len(model) == {len(content)}" * (not plan.comparison))
    elif len(content) <= source.room:
        source.room -= len(content)
        text = textwrap.fill(base64.b64encode(content).decode(), WIDTH, break_on_hyphens=False)
        script.heading = f"MODEL = {text_block(text)}"
        script.set_up.append("model = base64.b64decode(MODEL)")
    else:
        raise NoPlainFormError
    script.set_up += input_dicts(plan, source, {})
    add_calls(script, plan, plan.plain_calls, source)
    return script
