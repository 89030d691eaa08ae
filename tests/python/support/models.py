"""Real models from Hugging Face, with seeded inputs, made once and kept under build/models.

Tests share these files, so none may write to them. Delete a model's folder to have it made again.
"""

import fcntl
import shutil
from functools import partial
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download

from support.cases import Saved, load_arrays

CACHE = Path(__file__).resolve().parents[3] / "build" / "models"


def minilm() -> Saved:
    fetch = _download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    return _cached("minilm", fetch, _sentences())


def minilm_int8() -> Saved:
    fetch = _download("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx")
    return _cached("minilm-int8", fetch, _sentences())


def minilm_float16() -> Saved:
    return _converted(minilm, "float16", _round_to_float16)


def resnet18_float16() -> Saved:
    return _converted(resnet18, "float16", _round_to_float16)


def minilm_int4() -> Saved:
    return _converted(minilm, "int4", _quantise_to_int4)


def minilm_int4_fast() -> Saved:
    """It allows each product to quantise its input to 8 bits."""
    return _converted(minilm, "int4-fast", partial(_quantise_to_int4, accuracy_level=4))


def minilm_int8_dynamic() -> Saved:
    return _converted(minilm, "int8-dynamic", _quantise_weights)


def resnet18_int8_qdq() -> Saved:
    return _converted(resnet18, "int8-qdq", partial(_calibrate, form="QDQ"))


def resnet18_int8_operators() -> Saved:
    return _converted(resnet18, "int8-operators", partial(_calibrate, form="QOperator"))


def resnet18() -> Saved:
    image = np.random.default_rng(0).standard_normal((1, 3, 224, 224), np.float32)
    return _cached("resnet18", lambda path: _export_resnet18(image, path), {"image": image})


def dinov2() -> Saved:
    image = np.random.default_rng(0).standard_normal((1, 3, 224, 224), np.float32)
    export = partial(_export_encoder, "facebook/dinov2-small", image)
    return _cached("dinov2", export, {"x": image})


def whisper_encoder() -> Saved:
    """It always takes the spectrogram of 30 seconds, so its values are large."""
    spectrogram = np.random.default_rng(0).uniform(-1, 1, (1, 80, 3000)).astype(np.float32)
    export = partial(_export_encoder, "openai/whisper-tiny", spectrogram)
    return _cached("whisper-encoder", export, {"x": spectrogram})


def piper() -> Saved:
    """A voice that draws random numbers, which also decide the length of its output."""
    voice = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    return _cached("piper", _download("rhasspy/piper-voices", voice), _hello())


def smollm2() -> Saved:
    """One step of decoding, with its key-value cache as inputs. It comes with no inputs."""
    return _cached("smollm2", _export_smollm2, {})


def _export_encoder(name, x, path):
    import torch
    from transformers import AutoModel

    model = AutoModel.from_pretrained(name, dtype=torch.float32)
    torch.onnx.export(
        (model.encoder if model.config.is_encoder_decoder else model).eval(),
        (torch.from_numpy(x),),
        path,
        input_names=["x"],
        external_data=False,
        verbose=False,
    )


def _export_smollm2(path):
    import torch
    from transformers import AutoModelForCausalLM, DynamicCache

    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32).eval()
    config = model.config

    class Step(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.model = model

        def forward(self, ids, mask, past):
            cache = DynamicCache()
            for layer in range(config.num_hidden_layers):
                cache.update(past[2 * layer], past[2 * layer + 1], layer)
            return self.model(ids, attention_mask=mask, past_key_values=cache).logits

    layers = range(config.num_hidden_layers)
    names = [f"past_key_values.{k}.{part}" for k in layers for part in ("key", "value")]
    past = [torch.randn(1, config.num_key_value_heads, 5, config.head_dim) for _ in names]
    torch.onnx.export(
        Step().eval(),
        (torch.ones(1, 3, dtype=torch.long), torch.ones(1, 8, dtype=torch.long), past),
        path,
        input_names=["input_ids", "attention_mask", *names],
        dynamic_shapes=(
            {1: "sequence_length"},
            {1: "total_sequence_length"},
            [{2: "past_sequence_length"}] * len(names),
        ),
        external_data=False,
        optimize=False,
        verbose=False,
    )


def _converted(model, name, convert):
    """The form of a model that one of ONNX Runtime's own tools makes."""
    original = model()
    name = f"{model.__name__}-{name}"
    return _cached(name, partial(convert, original), load_arrays(original.inputs))


def _round_to_float16(original, path):
    import onnx
    from onnxruntime.transformers.float16 import convert_float_to_float16
    from onnxruntime.transformers.onnx_model import OnnxModel

    model = OnnxModel(convert_float_to_float16(onnx.load(original.model), keep_io_types=True))
    model.save_model_to_file(str(path))


def _quantise_to_int4(original, path, **options):
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    quantiser = MatMulNBitsQuantizer(str(original.model), block_size=32, **options)
    quantiser.process()
    quantiser.model.save_model_to_file(str(path))


def _quantise_weights(original, path):
    from onnxruntime.quantization import quantize_dynamic

    quantize_dynamic(original.model, path)


def _calibrate(original, path, form):
    from onnxruntime.quantization import CalibrationDataReader, QuantFormat, quantize_static

    samples = iter([load_arrays(original.inputs)])

    class Reader(CalibrationDataReader):
        def get_next(self):
            return next(samples, None)

    quantize_static(original.model, path, Reader(), quant_format=QuantFormat[form])


def _sentences():
    """Two rows of 32 ordinary tokens, between [CLS] and [SEP]."""
    ids = np.random.default_rng(0).integers(2000, 30000, (2, 32), np.int64)
    ids[:, 0], ids[:, -1] = 101, 102
    return {
        "input_ids": ids,
        "attention_mask": np.ones_like(ids),
        "token_type_ids": np.zeros_like(ids),
    }


def _hello():
    """The phonemes of "hello world" as Piper encodes them, with the voice's own scales."""
    pad, start, end = 0, 1, 2
    ids = [start, pad]
    for phoneme in (20, 59, 24, 120, 27, 100, 3, 35, 62, 24, 17):
        ids += [phoneme, pad]
    ids.append(end)
    noise, length, duration_noise = 0.667, 1.0, 0.333
    return {
        "input": np.array([ids], np.int64),
        "input_lengths": np.array([len(ids)], np.int64),
        "scales": np.array([noise, length, duration_noise], np.float32),
    }


def _download(repository, file):
    # The hub's cache holds symbolic links, and tests need a folder that stands alone.
    return lambda path: shutil.copyfile(hf_hub_download(repository, file), path)


def _export_resnet18(image, path):
    # These take seconds to import, and only the first run needs them.
    import timm
    import torch

    torch.onnx.export(
        timm.create_model("resnet18.a1_in1k", pretrained=True).eval(),
        (torch.from_numpy(image),),
        path,
        input_names=["image"],
        output_names=["logits"],
        opset_version=18,
        external_data=False,
        verbose=False,
    )


def _cached(name, write_model, inputs):
    """Parallel tests wait for one maker, and the folder appears only once it is whole."""
    folder = CACHE / name
    CACHE.mkdir(parents=True, exist_ok=True)
    with (CACHE / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.exists():
            unfinished = CACHE / f"{name}.partial"
            unfinished.mkdir(exist_ok=True)
            draft = Saved.in_folder(unfinished)
            write_model(draft.model)
            np.savez(draft.inputs, **inputs)
            unfinished.rename(folder)
    return Saved.in_folder(folder)
