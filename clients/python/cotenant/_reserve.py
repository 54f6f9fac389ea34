"""A context manager over `cotenant reserve`."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

_TIMED_OUT = 124


class ReserveError(RuntimeError):
    """The claim could not be made. The message says why."""


class ReserveTimeout(ReserveError, TimeoutError):
    """There was no room in time."""


@dataclass(frozen=True)
class Reservation:
    """The GPUs on which memory is claimed."""

    uuids: tuple[str, ...]

    @property
    def uuid(self) -> str:
        """The first GPU's UUID."""
        return self.uuids[0]


@contextmanager
def reserve(
    memory: str | int,
    *,
    gpus: int = 1,
    on: str | int | Iterable[str | int] | None = None,
    util: float | None = None,
    name: str | None = None,
    timeout: float | None = None,
) -> Iterator[Reservation]:
    """Wait for room, and hold a claim until the block or this process ends.

    `memory` is a number of bytes or a size such as "8G", on each GPU. `timeout` is in seconds.

    CUDA_VISIBLE_DEVICES is set to the GPUs given, and stays set, because CUDA reads it only once.
    Later claims therefore go to the same GPUs. If CUDA has started already, name its GPU with `on`.
    It has indices, with CUDA_DEVICE_ORDER=PCI_BUS_ID, wherever they are safe, and UUIDs elsewhere.
    """
    if on is None:
        on = os.environ.get("CUDA_VISIBLE_DEVICES") or None
    flags = {
        "mem": f"{memory}B" if isinstance(memory, int) else memory,
        "gpus": gpus,
        "on": on if on is None or isinstance(on, (str, int)) else ",".join(map(str, on)),
        "util": util,
        "name": name,
        "timeout": None if timeout is None else f"{timeout:.3f}s",
        "pid": os.getpid(),
    }
    command = ["cotenant", "reserve", "--visible"]
    command += [f"--{flag}={value}" for flag, value in flags.items() if value is not None]
    try:
        holder = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            encoding="utf-8",
            errors="replace",
            # Ctrl-C must not end the claim of a program that catches it and goes on.
            start_new_session=True,
        )
    except OSError as error:
        raise ReserveError(f"cannot run cotenant, which must be on the PATH: {error}") from error

    assert holder.stdout and holder.stderr
    messages: list[str] = []
    relay = threading.Thread(target=_relay, args=(holder.stderr, messages), daemon=True)
    relay.start()
    with holder:
        try:
            uuids = holder.stdout.readline().strip()
            visible = holder.stdout.readline().strip()
            if not visible:
                status = holder.wait()
                relay.join()
                cause = messages[-1] if messages else f"cotenant reserve exited with status {status}"
                if cause == "unknown flag: --visible":
                    cause = f"{shutil.which('cotenant')} is older than this Python client: upgrade it"
                raise (ReserveTimeout if status == _TIMED_OUT else ReserveError)(cause)
            os.environ["CUDA_DEVICE_ORDER"] = "PCI_BUS_ID"
            os.environ["CUDA_VISIBLE_DEVICES"] = visible
            yield Reservation(tuple(uuids.split(",")))
        finally:
            # Closing its input would not do: a forked data loader keeps the pipe open.
            holder.terminate()
            holder.wait()
            relay.join()


def _relay(lines: Iterable[str], messages: list[str]) -> None:
    """Show why it waits, in a notebook too, and keep the last message for an exception."""
    for line in lines:
        if line.startswith("cotenant: "):
            messages[:] = [line.removeprefix("cotenant: ").strip()]
        sys.stderr.write(line)
