"""A job as it stands at one moment, and the text of `--plan`."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path

from jaxmt.config import Config
from jaxmt.studies.graph import Kind
from jaxmt.studies.identity import short_hash, weights_of
from jaxmt.studies.results import Settings, Status
from jaxmt.studies.stored import Evaluation, RunRecord
from jaxmt.studies.variants import Variant
from jaxmt.studies.work import Score, Train, Translate, Work


@dataclass(frozen=True, eq=False)
class Job:
    """One job of a study, as it stood when the study was planned.

    Attributes:
        number: Its place in the plan, from 0. It depends on the study's file alone.
        kind: `score` for a variant or a trial, which it first trains if need be, `train` for an
            auxiliary model, or `translate` for a teacher's text.
        variant: The name of the model that it trains, scores or translates with.
        seed: That model's seed.
        trial: The settings that it tries, if it is a trial.
        needs: The numbers of the jobs that must finish first.
        stage: Its stage, from 1. It needs only jobs of earlier stages.
        status: `done`, `missing`, `interrupted`, `unscored`, `waiting` or `failed`.
        error: Why it failed, if it did.
        diverged: Whether its model, or one that it needs, has diverged.
    """

    number: int
    kind: Kind
    variant: str
    seed: int
    trial: Settings | None
    needs: tuple[int, ...]
    stage: int
    status: Status = "waiting"
    error: str | None = None
    diverged: bool = False
    # These are known once the jobs that it needs are done. Only a finished trial has `scores`.
    work: Work | None = field(default=None, repr=False)
    prepared: Variant | None = field(default=None, repr=False)
    candidate: int | None = field(default=None, repr=False)
    record: RunRecord | None = field(default=None, repr=False)
    scores: dict[str, float] | None = field(default=None, repr=False)

    def __str__(self) -> str:
        name = f"the text by {self.variant}" if self.kind == "translate" else self.variant
        tried = [f"{key}={value}" for key, value in (self.trial or {}).items()]
        return ", ".join([name, *tried])

    @property
    def folder(self) -> Path | None:
        """This is the folder of its run or its text. It is None while the job waits."""
        return self.work.folder if self.work else None

    @property
    def config(self) -> Config | None:
        """This is the config of the model that it trains or scores, once that is known."""
        if not self.prepared:
            return None
        return self.prepared.config.model_copy(update={"seed": self.seed})

    @property
    def trainings(self) -> tuple[Train, ...]:
        """These are the runs behind its model: one, or the members of an ensemble."""
        if isinstance(self.work, Score):
            return self.work.trainings
        return (self.work,) if isinstance(self.work, Train) else ()

    @property
    def output_key(self) -> str:
        """This hash stands for what a finished job has made, in the hashes of those that use it."""
        if isinstance(self.work, Translate):
            return self.work.text.key
        assert self.record and self.prepared
        weights = weights_of(self.prepared.config)
        return short_hash([self.record.stamp, self.record.params_sha256, weights])

    @property
    def evaluations(self) -> dict[str, Evaluation]:
        """This is its model's output on each set that has been translated."""
        return self.work.evaluations(self.record) if isinstance(self.work, Score) else {}


def describe_plan(jobs: Sequence[Job], command: str | None = "jaxmt study STUDY --out DIR") -> str:
    """List the jobs in their order and, if they have stages, how Slurm arrays run `command`."""
    left = sum(job.status != "done" for job in jobs)
    lines = [f"{len(jobs)} jobs, {left} to run"]
    arrays = []
    owners: dict[Path, int] = {}
    for stage, group in groupby(jobs, lambda job: job.stage):
        members = list(group)
        if jobs[-1].stage > 1:
            lines.append(f"Stage {stage}")
        for job in members:
            owner = owners.setdefault(job.folder, job.number) if job.folder else job.number
            remarks = "".join(f"  ({remark})" for remark in _remarks(job, owner))
            lines.append(f"{job.number:>4}  {job.status:<12}seed {job.seed:<4}{job}{remarks}")
        arrays.append(f"--array={members[0].number}-{members[-1].number}")
    if command and len(arrays) > 1:
        lines += ["", "With Slurm, each stage is an array that waits for the one before:"]
        lines += _sbatch_lines(arrays, command)
    return "\n".join(lines)


def _remarks(job: Job, owner: int) -> list[str]:
    remarks = []
    if job.trial:
        remarks.append("a trial")
    if job.kind == "train":
        remarks.append("auxiliary")
    if job.needs:
        remarks.append(f"after job{'s' * (len(job.needs) > 1)} {', '.join(map(str, job.needs))}")
    if owner != job.number:
        remarks.append(f"with the {'text' if job.kind == 'translate' else 'run'} of job {owner}")
    return remarks


def _sbatch_lines(arrays: Sequence[str], command: str) -> list[str]:
    """Chain with `afterany`, so that a failed job holds up only those that need it."""
    task = shlex.quote(f"{command} --job $SLURM_ARRAY_TASK_ID")
    after = "--dependency=afterany:${id%%;*}"
    lines = [f"id=$(sbatch --parsable {arrays[0]} --wrap {task})"]
    lines += [f"id=$(sbatch --parsable {after} {array} --wrap {task})" for array in arrays[1:]]
    return [*lines, f"sbatch {after} --wrap {shlex.quote(command + ' --no-train')}"]
