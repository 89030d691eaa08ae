"""PyTorch models with a fault that a hunt is timed on."""

import torch


class Transformer(torch.nn.Module):
    """12 layers, and half way the minimum of some bytes, which Inductor gets wrong."""

    def __init__(self) -> None:
        super().__init__()
        self.layers = torch.nn.ModuleList(Layer(256, heads=4) for _ in range(12))

    def forward(self, x: torch.Tensor, data: torch.Tensor) -> torch.Tensor:
        for k, layer in enumerate(self.layers):
            if k == len(self.layers) // 2:
                x = x * data.min()
            x = layer(x)
        return x


class Layer(torch.nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.before_attention = torch.nn.LayerNorm(width)
        self.qkv = torch.nn.Linear(width, 3 * width)
        self.out = torch.nn.Linear(width, width)
        self.mlp = torch.nn.Sequential(
            torch.nn.LayerNorm(width),
            torch.nn.Linear(width, 4 * width),
            torch.nn.GELU(),
            torch.nn.Linear(4 * width, width),
        )

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        packed = self.qkv(self.before_attention(x)).unflatten(-1, (3, self.heads, -1))
        attended = torch.nn.functional.scaled_dot_product_attention(
            *packed.permute(2, 0, 3, 1, 4).unbind(), is_causal=True
        )
        x = x + self.out(attended.transpose(1, 2).flatten(2))
        return x + self.mlp(x)


def transformer() -> tuple[torch.nn.Module, tuple[torch.Tensor, ...]]:
    torch.manual_seed(0)
    return Transformer().eval(), (torch.randn(2, 64, 256), torch.arange(2, 20, dtype=torch.uint8))


class TwoAmong300(torch.nn.Module):
    """Two of its 300 ops are custom ones, which LiteRT cannot convert."""

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        for k in range(300):
            usual = (torch.sin, torch.cos, torch.tanh)[k % 3]
            x = torch.ops.odd.halve(x) if k in (90, 220) else usual(x)
        return x


def two_among_300() -> tuple[torch.nn.Module, tuple[torch.Tensor, ...]]:
    import support.odd_ops  # noqa: F401 - defines the op

    return TwoAmong300().eval(), (torch.rand(10),)


def language_model() -> tuple[torch.nn.Module, tuple[torch.Tensor, ...]]:
    """Two layers of SmolLM2, on a prompt."""
    from transformers import AutoModelForCausalLM

    model = AutoModelForCausalLM.from_pretrained(
        "HuggingFaceTB/SmolLM2-135M-Instruct",
        dtype=torch.float32,
        num_hidden_layers=2,
        use_cache=False,
        attn_implementation="eager",
    )
    # IREE's importer looks for every buffer in the state dict.
    model.model.rotary_emb._non_persistent_buffers_set.clear()
    return model.eval(), (torch.tensor([[504, 3575, 282, 4649, 314]]),)
