"""Turns a Hugging Face Llama folder into a CTranslate2 model with numpy; the stock converter needs torch."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...errors import ReproError

STORED_AS = {"F32": "<f4", "F16": "<f2", "BF16": "<u2"}


def rotary(config: dict[str, Any]) -> dict[str, Any]:
    """The position encoding's settings, which transformers has kept under several names."""
    found = {"rope_theta": config.get("rope_theta", 10_000)}
    found |= config.get("rope_scaling") or config.get("rope_parameters") or {}
    return found | {"rope_type": found.get("rope_type") or found.get("type") or "default"}


def require_supported(config: dict[str, Any], name: str) -> None:
    """Refuses a model that `convert` would get wrong."""
    if config.get("model_type") != "llama":
        what = f"has the {config.get('model_type')} architecture"
    elif config.get("quantization_config"):
        what = "is quantized"
    elif config.get("attention_bias") or config.get("mlp_bias") or config.get("hidden_act", "silu") != "silu":
        what = "has biases or an activation other than SiLU"
    elif rotary(config)["rope_type"] != "default":
        what = f"scales its positions ({rotary(config)['rope_type']})"
    elif config.get("head_dim") not in (None, config["hidden_size"] // config["num_attention_heads"]):
        what = "has an unusual head size"
    else:
        return
    raise ReproError(
        f"{name} {what}, and local/ runs only plain Llama models; "
        "serve it with vLLM or Ollama and name it as openai/<id> with a base_url"
    )


def convert(source: Path, config: dict[str, Any], target: Path) -> None:
    """Writes the model into `target`. Its vocabulary is the token ids, written as decimals."""
    from ctranslate2.specs import common_spec, transformer_spec
    from rich.console import Console
    from rich.progress import track

    weights = _Weights(source)
    heads = config["num_attention_heads"]
    shared_heads = config.get("num_key_value_heads") or heads
    spec = transformer_spec.TransformerDecoderModelSpec.from_config(
        config["num_hidden_layers"],
        heads,
        activation=common_spec.Activation.SWISH,
        pre_norm=True,
        ffn_glu=True,
        rms_norm=True,
        rotary_dim=0,
        rotary_interleave=False,
        rotary_base=float(rotary(config)["rope_theta"]),
        num_heads_kv=None if shared_heads == heads else shared_heads,
    )
    decoder = spec.decoder
    decoder.scale_embeddings = False
    decoder.embeddings.weight = weights["model.embed_tokens"]
    decoder.layer_norm.gamma = weights["model.norm"]
    tied = config.get("tie_word_embeddings")
    decoder.projection.weight = decoder.embeddings.weight if tied else weights["lm_head"]
    for n, layer in enumerate(
        track(decoder.layer, "Converting", console=Console(stderr=True), transient=True)
    ):
        at, attention = f"model.layers.{n}", layer.self_attention
        attention.layer_norm.gamma = weights[f"{at}.input_layernorm"]
        attention.linear[0].weight = np.concatenate([weights[f"{at}.self_attn.{x}_proj"] for x in "qkv"])
        attention.linear[1].weight = weights[f"{at}.self_attn.o_proj"]
        layer.ffn.layer_norm.gamma = weights[f"{at}.post_attention_layernorm"]
        layer.ffn.linear_0.weight = weights[f"{at}.mlp.gate_proj"]
        layer.ffn.linear_0_noact.weight = weights[f"{at}.mlp.up_proj"]
        layer.ffn.linear_1.weight = weights[f"{at}.mlp.down_proj"]
    spec.register_vocabulary([str(n) for n in range(config["vocab_size"])])
    spec.config.unk_token = spec.config.bos_token = spec.config.eos_token = "0"  # required, and never used
    spec.config.layer_norm_epsilon = config.get("rms_norm_eps", 1e-6)
    spec.validate()
    spec.optimize()
    spec.save(str(target))


class _Weights:
    """A folder's tensors as float32. numpy has no bfloat16, so the safetensors library cannot give them."""

    def __init__(self, folder: Path) -> None:
        self._places: dict[str, tuple[Path, int, dict[str, Any]]] = {}
        for path in folder.glob("model*.safetensors"):
            with path.open("rb") as file:
                size = int.from_bytes(file.read(8), "little")
                if size > path.stat().st_size:
                    raise ValueError(f"{path.name} holds no weights; a git clone needs `git lfs pull`")
                header = json.loads(file.read(size))
            self._places |= {name: (path, 8 + size, entry) for name, entry in header.items()}

    def __getitem__(self, name: str) -> NDArray[np.float32]:
        path, start, entry = self._places[f"{name}.weight"]
        offset, shape = start + entry["data_offsets"][0], entry["shape"]
        stored = np.fromfile(path, STORED_AS[entry["dtype"]], int(np.prod(shape)), offset=offset).reshape(
            shape
        )
        if entry["dtype"] == "BF16":  # the upper half of a float32
            return (stored.astype(np.uint32) << 16).view(np.float32)
        return stored.astype(np.float32)
