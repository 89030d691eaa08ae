"""PyTorch models that ship on devices. Run in LiteRT's environment, this converts them:

    python device_models.py FOLDER NAME...

It writes NAME.tflite, its two int8 forms, and NAME.npz with the inputs.
"""

import sys
from pathlib import Path

import numpy as np
import torch
from torch import nn


class Block(nn.Module):
    def __init__(self, before, after):
        super().__init__()
        stride = after // before
        self.conv1, self.bn1 = (
            nn.Conv2d(before, after, 3, stride, 1, bias=False),
            nn.BatchNorm2d(after),
        )
        self.conv2, self.bn2 = nn.Conv2d(after, after, 3, 1, 1, bias=False), nn.BatchNorm2d(after)
        shortcut = [nn.Conv2d(before, after, 1, stride, bias=False), nn.BatchNorm2d(after)]
        self.downsample = nn.Sequential(*shortcut * (stride > 1))

    def forward(self, x):
        y = self.bn2(self.conv2(self.bn1(self.conv1(x)).relu()))
        return (y + self.downsample(x)).relu()


class ResNet18(nn.Module):
    """LiteRT's environment has no timm, but this takes its weights."""

    def __init__(self):
        super().__init__()
        self.conv1, self.bn1 = nn.Conv2d(3, 64, 7, 2, 3, bias=False), nn.BatchNorm2d(64)
        for k, (before, after) in enumerate([(64, 64), (64, 128), (128, 256), (256, 512)], 1):
            setattr(self, f"layer{k}", nn.Sequential(Block(before, after), Block(after, after)))
        self.middle = nn.Identity()
        self.fc = nn.Linear(512, 1000)

    def forward(self, x):
        x = nn.functional.max_pool2d(self.bn1(self.conv1(x)).relu(), 3, 2, 1)
        x = self.layer4(self.layer3(self.middle(self.layer2(self.layer1(x)))))
        return self.fc(x.mean((2, 3)))


class PadOfRankThree(nn.Module):
    """Mixes each row with the next, through the pad that LiteRT's GPU accelerator gets wrong."""

    def forward(self, x):
        rows = x.reshape(-1, 32, 1)
        return nn.functional.pad(rows, (0, 0, 0, 32))[:, 1:33].reshape(x.shape) / 2 + x


def resnet18():
    from huggingface_hub import hf_hub_download
    from safetensors.torch import load_file

    model = ResNet18().eval()
    model.load_state_dict(load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")))
    return model, (torch.randn(1, 3, 64, 64, generator=torch.manual_seed(0)),)


def resnet18_with_a_pad():
    model, args = resnet18()
    model.middle = PadOfRankThree().eval()
    return model, args


class Layer(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.norm1, self.norm2 = nn.LayerNorm(width), nn.LayerNorm(width)
        self.qkv, self.mix = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.mlp = nn.Sequential(
            nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )

    def forward(self, x):
        q, k, v = (
            each.unflatten(-1, (4, -1)).transpose(1, 2)
            for each in self.qkv(self.norm1(x)).chunk(3, -1)
        )
        weights = (q @ k.transpose(2, 3) / q.shape[-1] ** 0.5).softmax(-1)
        x = x + self.mix((weights @ v).transpose(1, 2).flatten(2))
        return x + self.mlp(self.norm2(x))


def transformer():
    torch.manual_seed(0)
    model = nn.Sequential(nn.Embedding(100, 64), Layer(64), Layer(64), nn.Linear(64, 10))
    return model.eval(), (torch.randint(100, (1, 16), dtype=torch.int32),)


def transformer_with_a_wrong_activation():
    """As a conversion that lowered one GELU as a SiLU would leave it."""
    model, args = transformer()
    model[2].mlp[1] = nn.SiLU().eval()
    return model, args


def convert(name, folder):
    import litert_torch
    from ai_edge_quantizer import quantizer, recipe

    model, args = globals()[name]()
    path = folder / f"{name}.tflite"
    litert_torch.convert(model, args).export(str(path))
    inputs = {"args_0": args[0].numpy()}
    np.savez(folder / f"{name}.npz", **inputs)
    for form, steps in ("int8", recipe.static_wi8_ai8()), ("weights", recipe.dynamic_wi8_afp32()):
        tool = quantizer.Quantizer(str(path), steps)
        ranges = tool.calibrate({"serving_default": [inputs]}) if form == "int8" else None
        (folder / f"{name}-{form}.tflite").write_bytes(tool.quantize(ranges).quantized_model)


if __name__ == "__main__":
    for each in sys.argv[2:]:
        convert(each, Path(sys.argv[1]))
