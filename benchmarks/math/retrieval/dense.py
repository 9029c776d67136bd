"""A corpus's embeddings: computed once for each model, stored in the cache and memory-mapped."""

from pathlib import Path

import numpy as np
from filelock import FileLock
from numpy.typing import NDArray

from repro import cache_dir, digest, embed

from ..progress import counted
from .index import Index

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
BLOCK = 512  # documents between checkpoints; fixed, so that a resumed build has the same batches


def embeddings(index: Index, model: str) -> NDArray[np.float32]:
    """One unit row for each document's problem. An interrupted build goes on from its last whole block."""
    width = embed([], model).shape[1]
    path = cache_dir() / "embeddings" / f"{digest([index.id, model])[:16]}.f32"
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_suffix(".lock")):
        if not path.exists():
            _write(index, model, path.with_suffix(".partial"), width * 4).replace(path)
    return np.asarray(np.memmap(path, np.float32, "r", shape=(len(index), width)))


def _write(index: Index, model: str, path: Path, row_bytes: int) -> Path:
    with path.open("ab") as file:
        done = file.tell() // row_bytes // BLOCK * BLOCK
        file.truncate(done * row_bytes)
        block = []
        for number in counted(range(done, len(index)), "Embedding the corpus", len(index), done):
            block.append(index.document(number).problem)
            if len(block) == BLOCK or number == len(index) - 1:
                file.write(embed(block, model, batch_size=32).tobytes())
                block.clear()
    return path
