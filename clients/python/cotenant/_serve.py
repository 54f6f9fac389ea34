"""The worker's side of `cotenant map`."""

from __future__ import annotations

import json
import os
import sys
import traceback
from collections.abc import Callable
from pathlib import Path

_RESULTS = 3
_FAILED = "\x15"  # a result line that begins with this is the task's error


def serve(function: Callable[[str], object]) -> None:
    """Call `function` with each task, and return when the tasks run out. Load the model before calling this.

    A string that it returns is the result as it stands, and anything else is written as JSON.
    An exception fails that task alone. One about CUDA or memory ends the worker instead, because
    the process may be beyond use: another worker then gets the task.

    Outside `cotenant map`, results go to standard output, so that a worker can be tried by hand.
    """
    target = _RESULTS if "COTENANT_WORKER" in os.environ else 1
    if target == _RESULTS and not Path(f"/proc/self/fd/{_RESULTS}").is_fifo():
        raise RuntimeError("descriptor 3 was closed on the way here: start Python directly, not through a launcher")
    # Programs that the function starts must not read the tasks.
    with open(os.dup(0), encoding="utf-8") as tasks:
        with open(os.devnull) as nothing:
            os.dup2(nothing.fileno(), 0)
        with open(target, "w", encoding="utf-8", errors="backslashreplace", closefd=False) as results:
            for line in tasks:
                answer = _answer(function, line.removesuffix("\n"))
                sys.stdout.flush()
                results.write(answer + "\n")
                results.flush()


def _answer(function: Callable[[str], object], task: str) -> str:
    try:
        result = function(task)
        if isinstance(result, str) and "\n" not in result and "\r" not in result and not result.startswith(_FAILED):
            return result
        return json.dumps(result, ensure_ascii=False, default=_as_list)
    except Exception as error:
        if _spoils_process(error):
            raise
        traceback.print_exc()
        return _FAILED + " ".join(f"{type(error).__name__}: {error}".split())


def _as_list(value: object) -> object:
    """Spell the arrays and scalars of NumPy, PyTorch and JAX."""
    tolist = getattr(value, "tolist", None)
    if tolist is None:
        raise TypeError(f"the result holds a {type(value).__name__}, which JSON cannot")
    return tolist()


def _spoils_process(error: Exception) -> bool:
    marks = ("CUDA error", "cudaError", "CUDA_ERROR", "CUBLAS_STATUS", "CUDNN_STATUS", "out of memory")
    return isinstance(error, MemoryError) or any(mark in str(error) for mark in marks)
