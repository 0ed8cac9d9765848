"""What a run was made from, and on what."""

import json
import os
import platform
import subprocess
from importlib.metadata import distribution, version
from pathlib import Path
from typing import Annotated, Any

import jax
from pydantic import BaseModel, Field

from jaxmt.assembly.fingerprints import Fingerprint
from jaxmt.config.schema import DecodeConfig
from jaxmt.data.held_out import HeldOut
from jaxmt.data.tags import Tags
from jaxmt.migration.run_files import RUN_FORMAT
from jaxmt.system import runtime, storage

PACKAGES = "jaxmt jax jaxlib flax optax orbax-checkpoint numpy sentencepiece sacrebleu".split()  # noqa: SIM905


class Launch(BaseModel):
    """The conditions under which the updates after `after_step` were made."""

    after_step: int
    steps: int
    """`train.steps` at the time, which the schedule depends on."""
    accumulation: int = 1
    rematerialize: bool = False
    log_every: int = 100
    environment: dict[str, Any]
    in_force: dict[str, Any] = {}
    """The values of the keys whose defaults depend on others, and the keys that were inherited to no effect."""
    computation: dict[str, Fingerprint] = {}

    def conditions(self) -> tuple[object, ...]:
        traced = [each.traced for each in self.computation.values()]
        return self.accumulation, self.rematerialize, self.log_every, self.environment, traced


class Finished(BaseModel):
    """A model that training had finished before it was told to go on. Its checkpoints are never pruned."""

    step: int
    final: list[int]
    """The checkpoints behind its final weights."""
    kept: list[int]


class Origin(BaseModel):
    name: str
    """On the hub, or of the folder."""
    revision: str | None = None


class Migration(BaseModel):
    """How a run that an earlier release began has gone on."""

    from_format: int
    after_step: int | None = None
    """The updates after this one follow today's rules. It is None until the run trains on."""
    changed_rules: list[str] = []
    """The rules that give those updates other batches than the earlier release would have."""
    earlier_pairs: dict[str, int] | None = None
    """The counts of pairs up to that step."""
    held_out: HeldOut | None = None
    """The sentences that the earlier release held out, which the run keeps."""


class Manifest(BaseModel):
    jaxmt_format: int = RUN_FORMAT
    data_sha256: dict[str, str]
    files_sha256: dict[str, str] = {}
    """Of each data file's content, by which it can be found elsewhere."""
    tokenizer_sha256: str
    pairs: dict[str, int]
    launches: Annotated[list[Launch], Field(min_length=1)]
    validation: DecodeConfig = DecodeConfig()
    """`decode` as the run began, with its BLEU tokenizer settled, so that all its validations compare."""
    longest_source: int | None = None
    """In tokens, among the training pairs."""
    width: int | None = None
    tags: Tags = Tags()
    migration: Migration | None = None
    finished: list[Finished] = []
    imported: Origin | None = None
    """Such a run has one checkpoint, of step 0, and no data."""

    def launch_of(self, step: int) -> Launch:
        """The launch that makes update `step`."""
        return next(
            launch for launch in reversed(self.launches) if launch.after_step < max(step, 1)
        )

    def relaunched(self, launch: Launch) -> "Manifest":
        earlier = [each for each in self.launches if each.after_step < launch.after_step]
        return self.model_copy(update={"launches": [*earlier, launch]})


def current_environment() -> dict[str, Any]:
    """Everything outside the config that can change the bits of a result."""
    cpu = runtime.cpu_info()
    return {
        "versions": {
            "python": platform.python_version(),
            **{name: version(name) for name in PACKAGES},
        },
        "code": _code(),
        "devices": {
            "kind": jax.devices()[0].device_kind,
            "count": jax.device_count(),
            "hosts": jax.process_count(),
        },
        "cpu": cpu.get("model name", platform.machine()),
        "cpu_threads": runtime.cpu_threads(),
        "xla_flags": os.environ.get("XLA_FLAGS", ""),
    }


def _code() -> dict[str, str | None]:
    package = Path(__file__).parents[1]
    origin = json.loads(distribution("jaxmt").read_text("direct_url.json") or "{}")
    revision = origin.get("vcs_info", {}).get("commit_id")
    if (package.parents[1] / ".git").exists():
        answer = subprocess.run(
            "git rev-parse HEAD", shell=True, cwd=package, capture_output=True, text=True
        )
        revision = answer.stdout.strip() or None
    # The hash also covers wheels and uncommitted edits, which a revision can't.
    sources = [storage.file_sha256(path) for path in sorted(package.rglob("*.py"))]
    return {"revision": revision, "source_sha256": storage.json_sha256(sources)}
