"""Checks every variant, prepares the data that they share, and lists the runs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path

from jaxmt.assembly.models import build_model
from jaxmt.config import Config
from jaxmt.data.corpus import Corpus, open_corpus
from jaxmt.errors import JaxmtError
from jaxmt.evaluation.metrics import settle_tokenizer
from jaxmt.studies.identity import variant_folder, variant_identity
from jaxmt.studies.spec import Study
from jaxmt.system import runtime
from jaxmt.training.computation import Computation, computation_of
from jaxmt.training.effects import require_effect, without_effect
from jaxmt.training.preflight import prepare


@dataclass(frozen=True)
class Job:
    variant: str
    config: Config
    folder: Path
    corpus: Corpus = field(repr=False, compare=False)
    computation: Callable[[], Computation] = field(repr=False, compare=False)
    """Traced on first use, which takes seconds for a large model."""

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
    computations: dict[str, Callable[[], Computation]] = {}
    baseline = study.variants[study.baseline]
    runtime.configure(baseline.train.deterministic)  # before a check can start the devices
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
            require_effect(study.own_keys.get(name, ()), without_effect(config))
            start = prepare(config, corpus).start
        except JaxmtError as error:
            raise JaxmtError(f"Variant '{name}': {error}") from None
        identity = variant_identity(config, corpus, start)
        computations[name] = cache(partial(computation_of, config.settled("float32"), start.tokenizer))
        folders[name] = by_identity.setdefault(
            identity, variant_folder(out / "runs", name, identity, computations[name])
        )
    idle = [without_effect(config) for config in study.variants.values()]
    require_effect((key for key in study.shared_keys if all(key in each for each in idle)), idle[0])
    jobs = [
        Job(
            name,
            config.model_copy(update={"seed": seed}),
            folders[name] / f"seed-{seed}",
            corpus_of(config.data),
            computations[name],
        )
        for seed in study.seeds
        for name, config in study.variants.items()
    ]
    return jobs, corpus_of(baseline.data)


def describe_plan(jobs: Sequence[Job]) -> str:
    lines = [f"{i:>4}  {job.status:<12}seed {job.config.seed:<4}{job.variant}" for i, job in enumerate(jobs)]
    return "\n".join([f"{len(jobs)} jobs, {sum(job.status != 'done' for job in jobs)} to run", *lines])
