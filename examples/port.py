"""SmolLM2, rewritten in plain PyTorch with other module names and fused projections.

culpa hunt examples/port.py:rewrite --reference-model examples/port.py:original
"""

from typing import Any

import torch
from torch import nn
from transformers import AutoModelForCausalLM

NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"
TOKENS = [[504, 3575, 282, 4649, 314, 7042, 28, 284, 260, 3575, 282, 7158, 314]]


class Norm(nn.Module):
    def __init__(self, config: Any) -> None:
        super().__init__()
        self.gain = nn.Parameter(torch.ones(config.hidden_size))
        self.epsilon = config.rms_norm_eps

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x / torch.sqrt(x.square().mean(-1, keepdim=True) + self.epsilon) * self.gain


class Rotary(nn.Module):
    def __init__(self, config: Any) -> None:
        super().__init__()
        exponents = torch.arange(0, config.head_dim, 2) / config.head_dim
        self.frequencies = 1 / config.rope_parameters["rope_theta"] ** exponents

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        angles = torch.outer(torch.arange(x.shape[-2]), self.frequencies)
        cos, sin = angles.cos(), angles.sin()
        a, b = x.chunk(2, -1)
        return torch.cat([a * cos - b * sin, b * cos + a * sin], -1)


class Attention(nn.Module):
    def __init__(self, config: Any) -> None:
        super().__init__()
        self.heads, self.groups = config.num_attention_heads, config.num_key_value_heads
        self.depth = config.head_dim
        self.sizes = [self.heads * self.depth] + 2 * [self.groups * self.depth]
        self.qkv = nn.Linear(config.hidden_size, sum(self.sizes), bias=False)
        self.out = nn.Linear(self.sizes[0], config.hidden_size, bias=False)
        self.rotary = Rotary(config)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        batch, length, _ = x.shape
        parts = self.qkv(x).split(self.sizes, -1)
        q, k, v = (each.view(batch, length, -1, self.depth).transpose(1, 2) for each in parts)
        q, k = self.rotary(q), self.rotary(k)
        k, v = (each.repeat_interleave(self.heads // self.groups, 1) for each in (k, v))
        scores = q @ k.mT / self.depth**0.5
        future = torch.ones(length, length, dtype=torch.bool).triu(1)
        mixed = scores.masked_fill(future, -torch.inf).softmax(-1) @ v
        return self.out(mixed.transpose(1, 2).flatten(2))


class FeedForward(nn.Module):
    def __init__(self, config: Any) -> None:
        super().__init__()
        self.expand = nn.Linear(config.hidden_size, 2 * config.intermediate_size, bias=False)
        self.activation = nn.SiLU()
        self.contract = nn.Linear(config.intermediate_size, config.hidden_size, bias=False)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        gate, value = self.expand(x).chunk(2, -1)
        return self.contract(self.activation(gate) * value)


class Block(nn.Module):
    def __init__(self, config: Any) -> None:
        super().__init__()
        self.norm1, self.attention = Norm(config), Attention(config)
        self.norm2, self.feed_forward = Norm(config), FeedForward(config)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = x + self.attention(self.norm1(x))
        return x + self.feed_forward(self.norm2(x))


class Rewrite(nn.Module):
    def __init__(self, config: Any) -> None:
        super().__init__()
        self.tokens = nn.Embedding(config.vocab_size, config.hidden_size)
        self.blocks = nn.Sequential(*(Block(config) for _ in range(config.num_hidden_layers)))
        self.norm = Norm(config)

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        return self.norm(self.blocks(self.tokens(tokens))) @ self.tokens.weight.T


def converted_weights(model: Any) -> dict[str, torch.Tensor]:
    weights = {"tokens.weight": model.embed_tokens.weight, "norm.gain": model.norm.weight}
    for k, layer in enumerate(model.layers):
        attention, mlp = layer.self_attn, layer.mlp
        projections = attention.q_proj, attention.k_proj, attention.v_proj
        block = {
            "norm1.gain": layer.input_layernorm.weight,
            "attention.qkv.weight": torch.cat([each.weight for each in projections]),
            "attention.out.weight": attention.o_proj.weight,
            "norm2.gain": layer.post_attention_layernorm.weight,
            "feed_forward.expand.weight": torch.cat([mlp.gate_proj.weight, mlp.up_proj.weight]),
            "feed_forward.contract.weight": mlp.down_proj.weight,
        }
        weights |= {f"blocks.{k}.{name}": weight for name, weight in block.items()}
    return weights


def original(**settings: Any) -> tuple[Any, tuple[torch.Tensor]]:
    settings = {"attn_implementation": "eager", "use_cache": False} | settings
    model = AutoModelForCausalLM.from_pretrained(NAME, dtype=torch.float32, **settings)
    return model.eval(), (torch.tensor(TOKENS),)


def rewrite(**settings: Any) -> tuple[Rewrite, tuple[torch.Tensor]]:
    source, args = original(**settings)
    model = Rewrite(source.config)
    model.load_state_dict(converted_weights(source.model))
    return model.eval(), args
