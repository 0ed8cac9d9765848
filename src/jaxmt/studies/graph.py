"""Lists a study's jobs with the jobs that each needs. This follows from the study's file alone."""

from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from typing import Literal, NamedTuple

from jaxmt.config import Config
from jaxmt.config.data import Source
from jaxmt.config.schema import FromVariant
from jaxmt.errors import JaxmtError, suggest
from jaxmt.studies.spec import Study

Kind = Literal["train", "translate", "score"]


class Node(NamedTuple):
    """This names a job. One that scores a run first trains it, unless another job has."""

    kind: Kind
    variant: str
    """This names the model. For a teacher outside the study, it is the run's path."""
    seed: int
    trial: int | None = None
    source: Source | None = None
    """This is the source that a `translate` job writes a side of."""


class Graph(NamedTuple):
    """This holds the jobs in their order: stage by stage, and within a stage seed by seed.

    A study that is cut short then has some runs of every variant.
    """

    needs: dict[Node, list[Node]]
    stages: dict[Node, int]
    """A job needs only jobs of earlier stages. The first stage is 1."""


def build_graph(study: Study) -> Graph:
    """Return a study's jobs, or refuse a name that is unknown, unused, or part of a cycle."""
    _require_sound_references(study)
    needs: dict[Node, list[Node]] = {}
    for name in study.entries:
        for trial in _trials(study, name):
            needs[trial] = _inputs(study, name, trial.seed)
    for seed in study.seeds:
        for name, entry in study.entries.items():
            if entry.ensemble:
                members = [model_node(study, entry.ensemble, each) for each in study.seeds]
                needs[model_node(study, name, study.seeds[0])] = members
                continue
            inputs = _inputs(study, name, seed)
            needs[model_node(study, name, seed)] = [*inputs, *_trials(study, name)]
            for node in inputs:
                if node.kind == "translate":
                    is_inside = node.variant in study.entries
                    needs[node] = [model_node(study, node.variant, seed)] if is_inside else []

    stages: dict[Node, int] = {}
    for node in TopologicalSorter(needs).static_order():
        stages[node] = 1 + max((stages[need] for need in needs[node]), default=0)
    in_order = sorted(needs, key=stages.__getitem__)
    return Graph({node: needs[node] for node in in_order}, stages)


def model_node(study: Study, name: str, seed: int) -> Node:
    """Return the job after which one seed of a variant or an auxiliary model is trained."""
    return Node("train" if study.entries[name].is_auxiliary else "score", name, seed)


def text_node(source: Source, seed: int) -> Node:
    """Return the job that writes a source's generated side, whatever its tag and its weight."""
    assert source.translated
    teacher = source.translated.translated_by
    name = teacher.variant if isinstance(teacher, FromVariant) else teacher
    plain = source.model_copy(update={"tag": None, "weight": 1})
    return Node("translate", name, seed, source=plain)


def named_variants(config: Config) -> Iterator[str]:
    """Yield the names of the models that a config is translated by or starts from."""
    teachers = [
        source.translated.translated_by for source in config.data.train if source.translated
    ]
    for each in [*teachers, config.train.init_from]:
        if isinstance(each, FromVariant):
            yield each.variant


def _trials(study: Study, name: str) -> list[Node]:
    entry = study.entries[name]
    if not entry.tune:
        return []
    return [Node("score", name, study.seeds[0], index) for index in range(len(entry.candidates))]


def _inputs(study: Study, name: str, seed: int) -> list[Node]:
    """Return the jobs that give a model its generated text and its first weights."""
    config = study.entries[name].config
    nodes = [text_node(source, seed) for source in config.data.train if source.translated]
    if isinstance(config.train.init_from, FromVariant):
        nodes.append(model_node(study, config.train.init_from.variant, seed))
    return list(dict.fromkeys(nodes))


def _require_sound_references(study: Study) -> None:
    used = {name: list(named_variants(entry.config)) for name, entry in study.entries.items()}
    for name, others in used.items():
        for other in others:
            if other not in used:
                raise JaxmtError(
                    f"Variant '{name}' needs '{other}', which is neither a variant nor under "
                    f"`auxiliary`. {suggest(other, used)}"
                )
            if study.entries[other].ensemble:
                raise JaxmtError(
                    f"Variant '{name}' needs '{other}', which is one ensemble for all seeds, so "
                    "the intervals would leave out its variation. Name a trained variant."
                )
    try:
        TopologicalSorter(used).prepare()
    except CycleError as error:
        cycle = " needs ".join(f"'{name}'" for name in reversed(error.args[1]))
        raise JaxmtError(
            f"The study has a cycle: {cycle}. Let one of them start without the others."
        ) from None
    for name, entry in study.entries.items():
        if entry.is_auxiliary and not any(name in others for others in used.values()):
            raise JaxmtError(
                f"No variant uses the auxiliary model '{name}'. Name it in a `translated_by` or "
                "in train.init_from, or remove it."
            )
