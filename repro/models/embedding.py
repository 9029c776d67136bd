"""Sentence embeddings, for `ctx.embed` and for dense retrieval. They need the `dense` extra."""

import threading
from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING, Any

from ..errors import ReproError

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

DEFAULT = "sentence-transformers/all-MiniLM-L6-v2"

_lock = threading.Lock()  # a tokenizer cannot be shared between threads, and one call fills the cores anyway


def embed(texts: Sequence[str], model: str = DEFAULT, *, batch_size: int = 1) -> "NDArray[np.float32]":
    """One row of unit length for each text. `model` is a Hugging Face id or a folder. Thread-safe.

    Text beyond the model's window is ignored. By default a row depends on its own text alone, to the bit. A
    larger `batch_size` is faster, and padding then moves a row by about 1e-7.
    """
    import numpy as np

    if isinstance(texts, str):
        raise TypeError("embed takes a list of texts, not one string")
    encodable = [text.encode(errors="replace").decode() for text in texts]
    with _lock:
        rows = _load(model).encode(
            encodable or [""], batch_size=batch_size, normalize_embeddings=True, show_progress_bar=False
        )
    return np.asarray(rows, dtype=np.float32)[: len(texts)]


@cache
def _load(model: str) -> Any:
    try:
        from sentence_transformers import SentenceTransformer
    except ImportError:
        raise ReproError(
            "embeddings need the `dense` extra: run pip install '.[dense]' in the clone"
        ) from None
    try:
        return SentenceTransformer(model)
    except Exception as error:  # the library and its transport share no base class
        reason = " ".join(str(error).split())[:300]
        raise ReproError(f"cannot load the embedding model {model} ({reason})") from None
