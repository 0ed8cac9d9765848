"""Checks every variant, prepares the data that they share, and lists the runs."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from jaxmt import runtime
from jaxmt.config import Config
from jaxmt.data.corpus import Corpus, open_corpus
from jaxmt.errors import JaxmtError
from jaxmt.evaluation.metrics import settle_tokenizer
from jaxmt.models.building import build_model
from jaxmt.studies.identity import variant_identity
from jaxmt.studies.spec import Study
from jaxmt.training.preflight import prepare


@dataclass(frozen=True)
class Job:
    variant: str
    config: Config
    folder: Path

    @property
    def result(self) -> Path:
        """Beside the run and not in it, so that the run can be deleted to save space."""
        return self.folder.with_suffix(".json")

    @property
    def failure(self) -> Path:
        return self.folder.with_suffix(".error")

    @property
    def maps(self) -> Path:
        return self.folder.with_suffix(".maps")

    @property
    def status(self) -> str:
        states = {"done": self.result, "failed": self.failure, "interrupted": self.folder}
        return next((state for state, path in states.items() if path.exists()), "missing")


def plan_jobs(study: Study, out: Path) -> tuple[list[Job], Corpus]:
    """The jobs, seed by seed, so that a study that is cut short has some of every variant."""
    corpus_of, folders, by_identity = cache(open_corpus), {}, dict[str, Path]()
    baseline = study.variants[study.baseline]
    runtime.choose_gpu_kernels(baseline.train.deterministic)  # before a check can start the devices
    for name, config in study.variants.items():
        try:
            build_model(config.model, config.tokenizer.vocab_size)
            corpus = corpus_of(config.data)
            if not corpus.test:
                raise JaxmtError("A study needs a test set. Add data.test.")
            if corpus.sha256["test"] != corpus_of(baseline.data).sha256["test"]:
                raise JaxmtError("Its test set is not the baseline's, so their scores can't be compared.")
            if (
                len({settle_tokenizer(x.decode.bleu_tokenizer, corpus.references["test"]) for x in (config, baseline)})
                > 1
            ):
                raise JaxmtError("Its decode.bleu_tokenizer is not the baseline's, so their BLEU can't be compared.")
            if config.train.deterministic != baseline.train.deterministic:
                raise JaxmtError("train.deterministic holds for a whole process, so set it in the study's base.")
            prepare(config, corpus)
        except JaxmtError as error:
            raise JaxmtError(f"Variant '{name}': {error}") from None
        # The folder is named after what is trained: an edited variant gets a new one, a renamed one keeps its own.
        identity = variant_identity(config, corpus)
        readable = re.sub(r"[^a-z0-9]+", "-", name.lower()).strip("-")[:40] or "variant"
        folder = min((out / "runs").glob(f"*-{identity}"), default=out / "runs" / f"{readable}-{identity}")
        folders[name] = by_identity.setdefault(identity, folder)
    jobs = [
        Job(name, config.model_copy(update={"seed": seed}), folders[name] / f"seed-{seed}")
        for seed in study.seeds
        for name, config in study.variants.items()
    ]
    return jobs, corpus_of(baseline.data)


def describe_plan(jobs: Sequence[Job]) -> str:
    lines = [f"{i:>4}  {job.status:<12}seed {job.config.seed:<4}{job.variant}" for i, job in enumerate(jobs)]
    return "\n".join([f"{len(jobs)} jobs, {sum(job.status != 'done' for job in jobs)} to run", *lines])
