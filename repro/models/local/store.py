"""Fetches a model and converts it once. After that its folder in the cache is all that is needed."""

import hashlib
import json
import re
import shutil
import sys
from pathlib import Path
from typing import Any

from filelock import FileLock

from ...errors import ReproError, unknown
from ...storage import cache_dir, digest, write_record
from ..names import nearest_local
from ..spec import ModelSpec

VERSION = 1
FACTS = "facts.json"
SMALL_FILES = (
    "config.json",
    "generation_config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "chat_template.jinja",
)
WEIGHTS = "model*.safetensors"


def converted(spec: ModelSpec) -> Path:
    """The folder with the converted model, its tokenizer and `FACTS`. It appears whole or not at all."""
    given = Path(spec.model_id).expanduser()
    own = given.resolve() if given.is_dir() else None
    state = [(str(path), path.stat().st_size, path.stat().st_mtime_ns) for path in _files(own)] if own else []
    label = re.sub(r"[^\w.-]", "-", (own or given).name)[:60]
    target = cache_dir() / "models" / f"{label}-{digest([VERSION, state or spec.model_id])[:12]}"
    if target.exists():
        return target
    partial = target.with_name(f"{target.name}.partial")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(target.with_name(f"{target.name}.lock")):
            if not target.exists():
                shutil.rmtree(partial, ignore_errors=True)
                try:
                    _build(own or _download(spec), partial, spec.name)
                    partial.rename(target)
                finally:
                    shutil.rmtree(partial, ignore_errors=True)
    except OSError as error:
        raise ReproError(f"cannot prepare {spec.name} in {target.parent}: {error}") from None
    except (ValueError, KeyError) as error:
        raise ReproError(f"the files of {spec.name} are damaged or incomplete: {error!r}") from None
    return target


def _files(folder: Path) -> list[Path]:
    return [path for pattern in (*SMALL_FILES, WEIGHTS) for path in sorted(folder.glob(pattern))]


def _read(path: Path) -> dict[str, Any]:
    return dict(json.loads(path.read_bytes())) if path.exists() else {}


def _download(spec: ModelSpec) -> Path:
    import httpx2
    from huggingface_hub import errors, hf_hub_download, snapshot_download

    from .convert import require_supported

    try:
        # The settings come first, so that an unsupported model is refused before its weights are fetched.
        require_supported(_read(Path(hf_hub_download(spec.model_id, "config.json"))), spec.name)
        print(f"Fetching {spec.model_id}; this happens once.", file=sys.stderr)
        return Path(snapshot_download(spec.model_id, allow_patterns=[*SMALL_FILES, WEIGHTS]))
    except errors.GatedRepoError:
        raise ReproError(f"{spec.name} is gated: accept its terms on Hugging Face and set HF_TOKEN") from None
    except (errors.RepositoryNotFoundError, errors.RemoteEntryNotFoundError, errors.HFValidationError):
        raise unknown("model", spec.name, [nearest_local(spec)]) from None
    except (OSError, httpx2.HTTPError) as error:
        cause = str(error.__cause__ or error).strip().partition("\n")[0]
        raise ReproError(
            f"cannot download {spec.model_id} ({cause}); check the name and the network, or give "
            f"local/<folder>; the nearest known model is {nearest_local(spec)!r}"
        ) from None


def _build(source: Path, target: Path, name: str) -> None:
    from .convert import convert, require_supported

    for needed in ("config.json", "tokenizer.json", WEIGHTS):
        if not any(source.glob(needed)):
            raise ReproError(f"{name} has no {needed}; local/ needs a model as transformers saves it")
    config = _read(source / "config.json")
    require_supported(config, name)
    facts = _facts(source, config)
    if not facts["template"]:
        raise ReproError(f"{name} has no chat template; use the model's instruction-tuned version")
    target.mkdir()
    convert(source, config, target)
    shutil.copyfile(source / "tokenizer.json", target / "tokenizer.json")
    write_record(target / FACTS, facts)


def _facts(source: Path, config: dict[str, Any]) -> dict[str, Any]:
    """What is needed beside the weights and the tokenizer, and a hash of the original files."""
    settings = _read(source / "tokenizer_config.json")
    file = source / "chat_template.jinja"
    template = file.read_text(encoding="utf-8") if file.exists() else settings.get("chat_template")
    if isinstance(template, list):
        template = {each["name"]: each["template"] for each in template}["default"]
    special = {
        name: token["content"] if isinstance(token, dict) else token
        for name in ("bos_token", "eos_token", "unk_token", "pad_token")
        if (token := settings.get(name))
    }
    ends = _read(source / "generation_config.json").get("eos_token_id", config["eos_token_id"])
    hashes = {}
    for path in _files(source):
        with path.open("rb") as content:
            hashes[path.name] = hashlib.file_digest(content, "sha256").hexdigest()
    return {
        "content": digest(hashes),
        "template": template,
        "special_tokens": special,
        "end_ids": ends if isinstance(ends, list) else [ends],
        "context_window": config["max_position_embeddings"],
        "layers": config["num_hidden_layers"],
        "width": config["hidden_size"],
        "heads": config["num_attention_heads"],
    }
