"""Two layers of SmolLM2 generate 8 tokens with a key-value cache. Usage: DTYPE [--faulty]"""

import sys

import torch
from torch._inductor import lowering
from transformers import AutoModelForCausalLM

aten = torch.ops.aten
if "--faulty" in sys.argv:
    torch.compiler.config.cache_key_tag = "faulty-in-decode-steps"
    rsqrt, multiply = lowering.lowerings[aten.rsqrt.default], lowering.lowerings[aten.mul]

    def off_for_one_token(x):
        return multiply(rsqrt(x), 1.01) if x.get_size()[1] == 1 else rsqrt(x)

    lowering.lowerings[aten.rsqrt.default] = off_for_one_token

model = AutoModelForCausalLM.from_pretrained(
    "HuggingFaceTB/SmolLM2-135M-Instruct", dtype=getattr(torch, sys.argv[1]), num_hidden_layers=2
)
model.forward = torch.compile(model.forward)
prompt = torch.tensor([[504, 3575, 282, 4649, 314]])
print(model.generate(prompt, min_new_tokens=8, max_new_tokens=8, do_sample=False))
