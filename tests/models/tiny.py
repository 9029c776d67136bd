"""A tiny random Llama as transformers would save it, and a plain numpy version to check answers against."""

import json

import numpy as np
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

WIDTH, HEADS, SHARED_HEADS, LAYERS, INNER, VOCABULARY, END = 32, 4, 2, 2, 48, 257, 256
HEAD = WIDTH // HEADS
TEMPLATE = "{% for m in messages %}{{ m.role }}: {{ m.content }}{{ eos_token }}{% endfor %}assistant: "


def weights(seed):
    rng = np.random.default_rng(seed)
    shapes = {
        "model.embed_tokens": (VOCABULARY, WIDTH),
        "lm_head": (VOCABULARY, WIDTH),
        "model.norm": (WIDTH,),
    }
    layer = {
        "input_layernorm": (WIDTH,),
        "post_attention_layernorm": (WIDTH,),
        "self_attn.q_proj": (WIDTH, WIDTH),
        "self_attn.k_proj": (SHARED_HEADS * HEAD, WIDTH),
        "self_attn.v_proj": (SHARED_HEADS * HEAD, WIDTH),
        "self_attn.o_proj": (WIDTH, WIDTH),
        "mlp.gate_proj": (INNER, WIDTH),
        "mlp.up_proj": (INNER, WIDTH),
        "mlp.down_proj": (WIDTH, INNER),
    }
    shapes |= {f"model.layers.{n}.{name}": shape for n in range(LAYERS) for name, shape in layer.items()}
    drawn = {
        name: rng.normal(len(shape) == 1, 0.3, shape).astype(np.float32) for name, shape in shapes.items()
    }
    drawn["lm_head"][94:END] = 0  # so that it writes printable ASCII, which decodes without loss
    return {name: (w.view(np.uint32) & 0xFFFF0000).view(np.float32) for name, w in drawn.items()}


def tokenizer():
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    built = Tokenizer(models.BPE({character: n for n, character in enumerate(alphabet)}, []))
    built.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    built.decoder = decoders.ByteLevel()
    built.add_special_tokens(["<end>"])
    return built


def save(folder, seed=0):
    folder.mkdir(exist_ok=True)
    header, data = {}, b""
    for name, w in weights(seed).items():
        stored = (w.view(np.uint32) >> 16).astype("<u2").tobytes()
        offsets = [len(data), len(data) + len(stored)]
        header[f"{name}.weight"] = {"dtype": "BF16", "shape": w.shape, "data_offsets": offsets}
        data += stored
    head = json.dumps(header).encode()
    (folder / "model.safetensors").write_bytes(len(head).to_bytes(8, "little") + head + data)
    config = {
        "model_type": "llama",
        "hidden_size": WIDTH,
        "num_attention_heads": HEADS,
        "num_key_value_heads": SHARED_HEADS,
        "num_hidden_layers": LAYERS,
        "vocab_size": VOCABULARY,
        "eos_token_id": END,
        "max_position_embeddings": 1024,
        "rms_norm_eps": 1e-5,
        "rope_theta": 5000,
    }
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "tokenizer_config.json").write_text(
        json.dumps({"chat_template": TEMPLATE, "eos_token": "<end>"})
    )
    tokenizer().save(str(folder / "tokenizer.json"))
    return folder


def greedy(text, max_tokens, seed=0):
    """The reply to one user message, with no cache and no batch."""
    w, words = weights(seed), tokenizer()
    prompt, reply = words.encode(f"user: {text}<end>assistant: ").ids, []
    while len(reply) < max_tokens and END not in reply:
        reply.append(int(_logits(w, prompt + reply).argmax()))
    return words.decode(reply)


def _logits(w, ids):
    def norm(x, name):
        return x / np.sqrt((x**2).mean(-1, keepdims=True) + 1e-5) * w[name]

    def heads(x):
        split = x.reshape(len(ids), -1, HEAD).transpose(1, 0, 2)
        return split.repeat(HEADS // len(split), axis=0)

    def rotate(x):
        angles = np.outer(range(len(ids)), 5000.0 ** (-np.arange(0, HEAD, 2) / HEAD))
        a, b = np.split(x, 2, -1)
        return np.concatenate(
            [a * np.cos(angles) - b * np.sin(angles), b * np.cos(angles) + a * np.sin(angles)], -1
        )

    x = w["model.embed_tokens"][ids]
    for at in (f"model.layers.{n}." for n in range(LAYERS)):
        q, k, v = (heads(norm(x, at + "input_layernorm") @ w[f"{at}self_attn.{p}_proj"].T) for p in "qkv")
        scores = np.tril(np.exp(np.einsum("hid,hjd->hij", rotate(q), rotate(k)) / HEAD**0.5))
        mixed = np.einsum("hij,hjd->ihd", scores / scores.sum(-1, keepdims=True), v)
        x = x + np.einsum("ij,kj->ik", mixed.reshape(len(ids), WIDTH), w[at + "self_attn.o_proj"])
        gate, up = (
            norm(x, at + "post_attention_layernorm") @ w[f"{at}mlp.{p}_proj"].T for p in ("gate", "up")
        )
        x = x + (gate / (1 + np.exp(-gate)) * up) @ w[at + "mlp.down_proj"].T
    return w["lm_head"] @ norm(x[-1], "model.norm")
