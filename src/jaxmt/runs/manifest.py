"""The manifest, which records what a run was made from, and on what hardware and software."""

import json
import os
import platform
import subprocess
from importlib.metadata import distribution, version
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, Field

from jaxmt.config.schema import DecodeConfig
from jaxmt.data.held_out import HeldOut
from jaxmt.data.tags import Tags
from jaxmt.migration.run_files import RUN_FORMAT
from jaxmt.system import hashing, runtime
from jaxmt.system.fingerprint import Fingerprint

PACKAGES = (
    "jaxmt",
    "jax",
    "jaxlib",
    "flax",
    "optax",
    "orbax-checkpoint",
    "numpy",
    "sentencepiece",
    "sacrebleu",
)
"""The manifest records the versions of these."""


class Launch(BaseModel):
    """The conditions under which a segment of training was run.

    Attributes:
        after_step: The segment starts with the update after this one.
        steps: `train.steps` at the time, which the schedule depends on.
        accumulation: `train.accumulation` at the time.
        rematerialize: `train.rematerialize` at the time.
        log_every: `train.log_every` at the time.
        environment: The result of `current_environment`.
        in_force: The values of the keys whose defaults depend on other keys, and the keys that
            were inherited but have no effect.
        computation: The fingerprints of the code, by what it computes.
    """

    after_step: int
    steps: int
    accumulation: int = 1
    rematerialize: bool = False
    log_every: int = 100
    environment: dict[str, Any]
    in_force: dict[str, Any] = {}
    computation: dict[str, Fingerprint] = {}

    def conditions(self) -> dict[str, object]:
        """Return the values whose change makes a resumed run record a new launch."""
        return {
            "accumulation": self.accumulation,
            "rematerialize": self.rematerialize,
            "log_every": self.log_every,
            "environment": self.environment,
            "traced": [fingerprint.traced for fingerprint in self.computation.values()],
        }


class Finished(BaseModel):
    """A model that was finished before `train.steps` was raised.

    Attributes:
        step: The step at which it was finished.
        final: The checkpoints behind its final weights.
        kept: All of its checkpoints. They are never pruned.
    """

    step: int
    final: list[int]
    kept: list[int]


class Origin(BaseModel):
    """Where an imported model came from.

    Attributes:
        name: The model's name on the hub, or the name of its folder.
        revision: Its commit on the hub.
    """

    name: str
    revision: str | None = None


class Migration(BaseModel):
    """The record of a run that an earlier release began.

    Attributes:
        from_format: The format that the run was written in.
        after_step: The updates after this one follow today's rules. None until training resumes.
        changed_rules: The rules that give those updates other batches than the earlier release
            would have.
        earlier_pairs: The counts of pairs up to that step.
        held_out: The sentences that the earlier release held out, which the run keeps.
    """

    from_format: int
    after_step: int | None = None
    changed_rules: list[str] = []
    earlier_pairs: dict[str, int] | None = None
    held_out: HeldOut | None = None


class Manifest(BaseModel):
    """The content of a run's `manifest.json`.

    Attributes:
        jaxmt_format: The version of the run folder's format.
        data_sha256: The hash of each split's text.
        files_sha256: The hash of each data file, by which it can be found after it has moved.
        tokenizer_sha256: The hash of the tokenizer's file.
        pairs: The counts of sentence pairs: in each split, dropped, and overlapping.
        launches: The conditions of each segment of training, in order.
        validation: `decode` as the run began, with its BLEU tokenizer resolved. All validations
            use it, so that they can be compared.
        longest_source: The length in tokens of the longest source among the training pairs.
        width: The model width that the default learning rate is scaled by.
        tags: The tags that a source sentence may start with, and the model's languages.
        migration: How the run has continued, if an earlier release began it.
        finished: The models that were finished before `train.steps` was raised.
        imported: The origin of an imported model. Such a run has one checkpoint, of step 0, and
            no data.
    """

    jaxmt_format: int = RUN_FORMAT
    data_sha256: dict[str, str]
    files_sha256: dict[str, str] = {}
    tokenizer_sha256: str
    pairs: dict[str, int]
    launches: Annotated[list[Launch], Field(min_length=1)]
    validation: DecodeConfig = DecodeConfig()
    longest_source: int | None = None
    width: int | None = None
    tags: Tags = Tags()
    migration: Migration | None = None
    finished: list[Finished] = []
    imported: Origin | None = None

    def launch_of(self, step: int) -> Launch:
        """Return the launch that makes update `step`. Step 0 counts as the first update."""
        begun = [launch for launch in self.launches if launch.after_step < max(step, 1)]
        return begun[-1]

    def relaunched(self, launch: Launch) -> "Manifest":
        """Return a copy that ends with `launch`, in place of any that start as late or later."""
        earlier = [other for other in self.launches if other.after_step < launch.after_step]
        return self.model_copy(update={"launches": [*earlier, launch]})


def current_environment() -> dict[str, Any]:
    """Describe everything outside the config that can change the bits of a result."""
    import jax  # `jaxmt runs` reads manifests without it.

    versions = {name: version(name) for name in PACKAGES}
    package = Path(__file__).parents[1]
    # The hash also covers wheels and uncommitted edits, which a revision can't.
    sources = [hashing.file_sha256(path) for path in sorted(package.rglob("*.py"))]
    return {
        "versions": {"python": platform.python_version(), **versions},
        "code": {"revision": _git_revision(package), "source_sha256": hashing.json_sha256(sources)},
        "devices": {
            "kind": jax.devices()[0].device_kind,
            "count": jax.device_count(),
            "hosts": jax.process_count(),
        },
        "cpu": runtime.cpu_info().get("model name", platform.machine()),
        "cpu_threads": runtime.cpu_threads(),
        "xla_flags": os.environ.get("XLA_FLAGS", ""),
    }


def _git_revision(package: Path) -> str | None:
    """Return the commit that jaxmt is checked out at, or that pip installed it from."""
    if (package.parents[1] / ".git").exists():
        # Through a shell, a missing git gives empty output and no exception.
        answer = subprocess.run(
            "git rev-parse HEAD", shell=True, cwd=package, capture_output=True, text=True
        )
        return answer.stdout.strip() or None
    origin = json.loads(distribution("jaxmt").read_text("direct_url.json") or "{}")
    return origin.get("vcs_info", {}).get("commit_id")
