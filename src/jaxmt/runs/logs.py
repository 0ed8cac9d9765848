"""A run's three append-only logs.

A checkpoint stores their sizes. Resuming cuts them back to those sizes, so no row is repeated or
missing.
"""

import json
import os
import time
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import TypeAdapter

from jaxmt.errors import JaxmtError

METRICS = "metrics.jsonl"
STEPS = "steps.bin"
EVENTS = "tensorboard/events.out.tfevents.0.jaxmt"

STEP_RECORD = np.dtype(
    [("loss_sum", "<f4"), ("tokens", "<u4"), ("gradient_norm", "<f4"), ("fingerprint", "<u4")]
)
"""`steps.bin` holds this for every update, so that a replay can name the first that differs."""

MetricsRow = dict[str, Any]
"""A row of `metrics.jsonl` has a `step`. Callbacks and custom losses can add keys of their own."""


class Logs:
    """Appends to a run's logs.

    Args:
        folder: The run's folder.
        sizes: The size of each log in bytes, as the checkpoint to resume from recorded it.
    """

    def __init__(self, folder: Path, sizes: dict[str, int]) -> None:
        (folder / EVENTS).parent.mkdir(exist_ok=True)
        self._failure: OSError | None = None
        self._files = {name: (folder / name).open("ab") for name in (METRICS, STEPS, EVENTS)}
        for name, file in self._files.items():
            file.truncate(min(sizes.get(name, 0), file.tell()))
        # If records were lost, this pads the file with zeros, so later ones keep their places.
        self._files[STEPS].truncate(sizes.get(STEPS, 0))

    def add_step(self, record: np.ndarray) -> None:
        """Append one update's `STEP_RECORD` to `steps.bin`."""
        self._write(STEPS, record.tobytes())

    def add_row(self, row: MetricsRow) -> None:
        """Append a row to `metrics.jsonl`, and its numbers to TensorBoard's log."""
        self._write(METRICS, json.dumps(row).encode() + b"\n")
        self._write(EVENTS, _tensorboard_record(row))

    def sync(self) -> dict[str, int]:
        """Flush the logs to the disk, and return their sizes.

        Raises:
            OSError: If any write has failed.
        """
        if self._failure:
            raise self._failure
        for file in self._files.values():
            os.fsync(file.fileno())
        return {name: os.fstat(file.fileno()).st_size for name, file in self._files.items()}

    def close(self) -> None:
        """Close all three files."""
        for file in self._files.values():
            file.close()

    def _write(self, name: str, data: bytes) -> None:
        try:
            self._files[name].write(data)
            self._files[name].flush()
        except OSError as error:
            # `sync` raises it at the next save, where all hosts can stop together.
            self._failure = error


def read_metrics(folder: Path) -> list[MetricsRow]:
    """Return the rows of a run's `metrics.jsonl`."""
    path = folder / METRICS
    if not path.exists():
        return []
    # What follows the last line end is left out, because a killed run can end in half a row.
    lines = path.read_bytes().split(b"\n")[:-1]
    try:
        rows = [json.loads(line) for line in lines]
        return TypeAdapter(list[MetricsRow]).validate_python(rows)
    except (ValueError, RecursionError):
        raise JaxmtError(f"{path} is damaged. Restore it from a copy.") from None


def read_steps(folder: Path) -> np.ndarray:
    """Return the records of a run's `steps.bin`. That of update n is at index n - 1."""
    path = folder / STEPS
    if not path.exists():
        return np.empty(0, STEP_RECORD)
    return np.fromfile(path, STEP_RECORD)


def _tensorboard_record(row: MetricsRow) -> bytes:
    """Encode a row's numbers as a TensorBoard event, in a TFRecord.

    `SummaryWriter` is of no use here. It writes from a thread, to files that it names itself, so
    they could not be cut back on resuming.
    """
    from tensorboardX.proto import event_pb2, summary_pb2
    from tensorboardX.record_writer import masked_crc32c

    summary = summary_pb2.Summary()
    for key, value in row.items():
        if key != "step" and isinstance(value, int | float):
            tag = key.replace("_", "/", 1) if key.startswith("valid_") else f"train/{key}"
            summary.value.add(tag=tag, simple_value=value)
    event = event_pb2.Event(wall_time=time.time(), step=row["step"], summary=summary)

    def with_checksum(data: bytes) -> bytes:
        return data + masked_crc32c(data).to_bytes(4, "little")

    payload = event.SerializeToString()
    length = len(payload).to_bytes(8, "little")
    return with_checksum(length) + with_checksum(payload)
