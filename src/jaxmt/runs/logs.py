"""A run's three append-only logs.

A checkpoint stores their sizes and resuming cuts them back to those, so no row is repeated or missing.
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
"""What `steps.bin` holds for every update, so that a replay can name the first that differs."""


class Logs:
    def __init__(self, folder: Path, sizes: dict[str, int]) -> None:
        (folder / EVENTS).parent.mkdir(exist_ok=True)
        self.failure: OSError | None = None
        self.files = {name: (folder / name).open("ab") for name in (METRICS, STEPS, EVENTS)}
        for name, file in self.files.items():
            file.truncate(min(sizes.get(name, 0), file.tell()))
        self.files[STEPS].truncate(
            sizes.get(STEPS, 0)
        )  # if it was lost, later records keep their places

    def add_step(self, record: np.ndarray) -> None:
        self._write(STEPS, record.tobytes())

    def add_row(self, row: dict[str, Any]) -> None:
        self._write(METRICS, json.dumps(row).encode() + b"\n")
        self._write(EVENTS, _tensorboard_record(row))

    def _write(self, name: str, data: bytes) -> None:
        try:
            self.files[name].write(data)
            self.files[name].flush()
        except OSError as error:  # raised at the next save, where all hosts can stop together
            self.failure = error

    def sync(self) -> dict[str, int]:
        """Makes the logs durable, and returns their sizes."""
        if self.failure:
            raise self.failure
        for file in self.files.values():
            os.fsync(file.fileno())
        return {name: os.fstat(file.fileno()).st_size for name, file in self.files.items()}

    def close(self) -> None:
        for file in self.files.values():
            file.close()


def _tensorboard_record(row: dict[str, Any]) -> bytes:
    # SummaryWriter writes from a thread to files of its own naming, which can't be cut back on resume.
    from tensorboardX.proto import event_pb2, summary_pb2
    from tensorboardX.record_writer import masked_crc32c

    values = [
        summary_pb2.Summary.Value(
            tag=key.replace("_", "/", 1) if key.startswith("valid_") else f"train/{key}",
            simple_value=value,
        )
        for key, value in row.items()
        if key != "step" and isinstance(value, int | float)
    ]
    event = event_pb2.Event(
        wall_time=time.time(), step=row["step"], summary=summary_pb2.Summary(value=values)
    )
    data = event.SerializeToString()
    parts = len(data).to_bytes(8, "little"), data
    return b"".join(part + masked_crc32c(part).to_bytes(4, "little") for part in parts)


def read_metrics(folder: Path) -> list[dict[str, Any]]:
    path = folder / METRICS
    lines = (
        path.read_bytes().split(b"\n")[:-1] if path.exists() else []
    )  # a killed run can end in half a row
    try:
        return TypeAdapter(list[dict[str, Any]]).validate_python(
            [json.loads(line) for line in lines]
        )
    except (ValueError, RecursionError):
        raise JaxmtError(f"{path} is damaged. Restore it from a copy.") from None


def read_steps(folder: Path) -> np.ndarray:
    """The record of update n is at index n - 1."""
    return (
        np.fromfile(folder / STEPS, STEP_RECORD)
        if (folder / STEPS).exists()
        else np.empty(0, STEP_RECORD)
    )
