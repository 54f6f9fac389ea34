#!/usr/bin/env python3
"""A worker for `cotenant map`: it loads a model once, and then embeds one file for each task.

    find docs -name '*.md' > files.txt
    cotenant map --mem 2G --tasks files.txt --results embeddings.jsonl -- python examples/embed.py

The model here hashes words, so that the example runs without a download. Put your own in `load_model`.
"""

from __future__ import annotations

import math
import os
import zlib
from collections.abc import Callable
from pathlib import Path

import cotenant

DIMENSIONS = 8


def load_model() -> Callable[[str], list[float]]:
    """The slow part, which each worker does once. Its GPU is device 0, whichever it was given."""
    print("loading on GPU", os.environ.get("CUDA_VISIBLE_DEVICES"))

    def model(text: str) -> list[float]:
        counts = [0] * DIMENSIONS
        for word in text.lower().split():
            counts[zlib.crc32(word.encode()) % DIMENSIONS] += 1
        length = math.hypot(*counts) or 1
        return [round(count / length, 4) for count in counts]

    return model


def main() -> None:
    model = load_model()

    def embed(path: str) -> list[float]:
        # An exception, as for a missing file, fails this task and no other.
        return model(Path(path).read_text(encoding="utf-8"))

    cotenant.serve(embed)


if __name__ == "__main__":
    main()
