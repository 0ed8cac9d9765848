"""Turns finished runs into results: numbers in results.json, and sentences in examples.json."""

import math
import statistics
from collections.abc import Sequence
from itertools import combinations

import numpy as np

from jaxmt.config import registry
from jaxmt.data.writing_systems import sentence_lengths
from jaxmt.evaluation.sentences import corpus_score
from jaxmt.migration.study_results import RESULTS_FORMAT
from jaxmt.studies.comparing import Comparer, Scored
from jaxmt.studies.jobs import Job
from jaxmt.studies.plan import Plan
from jaxmt.studies.stored import RUN_FACTS, Record
from jaxmt.studies.tuning import at_the_edge, trial_scores
from jaxmt.studies.variants import Variant

SCORES = "bleu", "chrf", "perplexity", "character_perplexity", "no_unk_bleu"
BAND_SENTENCES = 10
EXAMPLE_COUNT = 6
MOST_PAIRED_VARIANTS = 32


def analyse(plan: Plan) -> tuple[Record, list[Record]]:
    """The results, and the examples.

    The first set's scores are at the top level, and the others' under `tests`.
    """
    study, jobs, choices = (
        plan.study,
        plan.stages()[1],
        {name: plan.chosen(name) for name in plan.candidates},
    )
    variants = {
        name: plan.candidates[name][0] if isinstance(x, str) else x for name, x in choices.items()
    }
    rows = _run_rows(plan, jobs)
    diverged = {row["variant"] for row in rows if row.get("diverged")}
    done = [job for job, row in zip(jobs, rows, strict=True) if row["status"] == "done"]
    views, examples = {}, {}
    for name, held in plan.sets.items():
        comparer = Comparer(name, held, study.variants[study.baseline].decode.bleu_tokenizer)
        groups = {
            x: [comparer.score(job, variants[x]) for job in done if job.variant == x]
            for x in variants
        }
        views[name] = _on_one_set(
            comparer, variants, groups, study.baseline, jobs, diverged, len(plan.sets)
        )
        examples[name] = _disagreements(
            comparer, {x: group[0] for x, group in groups.items() if group and x not in diverged}
        )
    first = next(iter(views))
    main, baseline = views.pop(first), variants[study.baseline]
    summaries = [_summary(plan, variant, baseline, rows) for variant in variants.values()]
    differing, in_force = (
        {key for each in summaries for key in each["changes"]},
        baseline.in_force(),
    )
    results = {
        "jaxmt_results": RESULTS_FORMAT,
        **{key: getattr(study, key) for key in ("title", "question", "baseline", "seeds")},
        "baseline_settings": {key: value for key, value in in_force.items() if key in differing},
        **main,
        "variants": [
            ours | scores for ours, scores in zip(summaries, main["variants"], strict=True)
        ],
        "runs": [row | scores for row, scores in zip(rows, main["runs"], strict=True)],
        "tests": views,
    }
    return results, examples[first]


def _run_rows(plan: Plan, jobs: Sequence[Job]) -> list[Record]:
    rows, counted = [], dict[tuple[str, str], int]()
    for job in jobs:
        row: Record = {"variant": job.variant, "seed": job.config.seed, "status": job.status}
        if job.has_diverged:
            row["diverged"] = True
        if row["status"] == "failed":
            row["error"] = _why_untuned(plan.trials(job.variant)) if job.held_up else job.error
        elif row["status"] == "done":
            record = job.record()
            seed = counted.setdefault((job.variant, record["params_sha256"]), row["seed"])
            if (
                seed == row["seed"] or not job.config.train.steps
            ):  # untrained, it is rightly the same for every seed
                row |= {key: record[key] for key in RUN_FACTS if key in record}
                if any(map(job.has_other_code, job.evaluations().values())):
                    row["earlier_search"] = True
            else:
                error = (
                    f"Its weights are those of seed {seed}. If {job.result.name} is a copy, "
                    "delete it."
                )
                row |= {"status": "duplicate", "error": error}
        rows.append(row)
    return rows


def _why_untuned(trials: Sequence[Job]) -> str:
    failed = [trial for trial in trials if trial.status == "failed" and not trial.has_diverged]
    if not failed:
        return "All its trials diverged."
    return f"It waits for the trial {failed[0]}, which failed: {failed[0].error}"


def _on_one_set(
    comparer: Comparer,
    variants: dict[str, Variant],
    groups: dict[str, list[Scored]],
    baseline: str,
    jobs: Sequence[Job],
    diverged: set[str],
    sets: int,
) -> Record:
    """Score and compare the variants.

    Each of the study's `sets` is one more chance of a false finding.
    """
    # Leaving out only the seeds that diverged would flatter a variant, so it gets no test at all.
    tested = [name for name, group in groups.items() if group and name not in diverged]
    lengths, unit = sentence_lengths(comparer.held.sources)
    bands, bleu, summaries = (
        _length_bands(np.maximum(lengths, 1)),
        comparer.scorer.metrics["bleu"],
        [],
    )

    def compare(names: tuple[str, str], comparisons: int) -> Record:
        return comparer.compare(
            [variants[x] for x in names], [groups[x] for x in names], comparisons * sets
        )

    for name, group in groups.items():
        summary: Record = {
            key: _spread([x.scores[key] for x in group])
            for key in SCORES
            if group and all(key in x.scores for x in group)
        }
        summary |= {
            "seen_sentences": int(variants[name].seen[comparer.name].sum()),
            "versus_baseline": {},
        }
        if name in tested and baseline in tested and name != baseline:
            # Corrected for the comparisons planned, so that a failed variant doesn't flatter the
            # rest.
            found = compare((baseline, name), len(variants) - 1)
            summary |= {"versus_baseline": found["differences"], "compared_on": found["sentences"]}
        if group:
            by_band = (
                [corpus_score(bleu, each.counts["bleu"][members]) for each in group]
                for members in bands.values()
            )
            summary["bleu_by_length"] = list(map(_spread, by_band))
        summaries.append(summary)
    pairs = combinations(tested, 2) if len(groups) <= MOST_PAIRED_VARIANTS else ()
    scores = {
        (name, each.job.config.seed): each.scores
        for name, group in groups.items()
        for each in group
    }
    return {
        "scored_on": comparer.name,
        "test_sentences": len(lengths),
        "length_unit": unit,
        "length_bands": [
            {"words": words, "sentences": len(members)} for words, members in bands.items()
        ],
        "variants": summaries,
        "runs": [scores.get((job.variant, job.config.seed), {}) for job in jobs],
        "pairs": [
            {"variants": names, **compare(names, math.comb(len(groups), 2))} for names in pairs
        ],
    }


def _spread(values: list[float]) -> Record:
    return {
        "mean": statistics.mean(values),
        "sd": statistics.stdev(values) if len(values) > 1 else None,
    }


def _summary(plan: Plan, variant: Variant, baseline: Variant, rows: list[Record]) -> Record:
    """All that doesn't depend on the test set."""
    done = [row for row in rows if row["variant"] == variant.name and row["status"] == "done"]
    config = variant.config
    summary: Record = {
        "name": variant.name,
        "changes": _changes(variant, baseline),
        "runs": len(done),
    }
    summary["training_pairs"] = variant.data.counts["kept"]
    diverged = sum("diverged" in row for row in rows if row["variant"] == variant.name)
    if diverged:
        summary["diverged"] = diverged
    if done:
        reached = [variant.batches(row["seed"]).pairs_reached(row["step"]) for row in done]
        summary["pairs_reached"] = round(statistics.mean(reached))
        summary |= {
            key: _spread([row[key] for row in done]) for key in ("parameters", "tokens", "seconds")
        }
        summary["flops"] = _spread([row["tokens"] * variant.flops_per_token() for row in done])
    if own := [
        str(part)
        for name in ("model", "train")
        for part in registry.custom_parts(name, getattr(config, name))
    ]:
        summary["custom_parts"] = own
    if variant.start.seen is None:
        summary["parent_data_unknown"] = True
    if trials := plan.trials(variant.name):
        tried = []
        for trial, candidate in zip(trials, plan.candidates[variant.name], strict=True):
            status = "diverged" if trial.has_diverged else trial.status
            tried.append(
                {
                    "settings": trial.trial,
                    "status": status,
                    **(trial_scores(trial, candidate) or {}),
                }
            )
        chosen = None if isinstance(plan.chosen(variant.name), str) else variant.tried
        edges = at_the_edge(plan.study.tune[variant.name], chosen) if chosen else []
        measure = (
            "character_perplexity" if config.train.select_by == "loss" else config.train.select_by
        )
        summary["tuning"] = {
            "measure": measure,
            "trials": tried,
            "chosen": chosen,
            "at_edge": edges,
        }
    return summary


def _changes(variant: Variant, baseline: Variant) -> Record:
    ours, theirs, base = variant.config, baseline.config, baseline.in_force()
    # Of a key that the baseline lacks, only a value other than the default is worth showing.
    for name in "data", "tokenizer", "model", "train", "decode":
        base = {
            f"{name}.{key}": field.default
            for key, field in type(getattr(ours, name)).model_fields.items()
        } | base
    changes = {key: value for key, value in variant.in_force().items() if value != base.get(key)}
    for split in "train", "valid":
        if variant.corpus.sha256[split] != baseline.corpus.sha256[split]:
            changes[f"data.{split}"] = "other text"
    if ours.tokenizer.pinned != theirs.tokenizer.pinned:
        changes["tokenizer.pinned"] = "another tokenizer"
    if variant.start.params_sha256 != baseline.start.params_sha256:
        changes["train.init_from"] = "other weights" if ours.train.init_from else None
    return changes


def _length_bands(lengths: np.ndarray) -> dict[str, list[int]]:
    """Sentences by their length. A band too small to score joins its neighbour."""
    usual = np.quantile(lengths, 0.95)
    width = 5 if usual <= 30 else 10 * math.ceil(usual / 100)
    bands: list[list[int]] = []
    for band in np.unique((lengths - 1) // width):
        if not bands or len(bands[-1]) >= BAND_SENTENCES:
            bands.append([])
        bands[-1] += np.flatnonzero((lengths - 1) // width == band).tolist()
    if len(bands) > 1 and len(bands[-1]) < BAND_SENTENCES:
        bands[-2:] = [bands[-2] + bands[-1]]
    return {f"{lengths[members].min()}–{lengths[members].max()}": members for members in bands}


def _disagreements(comparer: Comparer, runs: dict[str, Scored]) -> list[Record]:
    """The sentences with the widest gap in chrF between the best variant and the worst."""
    if len(runs) < 2:
        return []
    scores = np.array([comparer.measures["chrf"](run.counts["chrf"]) for run in runs.values()])
    gaps = np.ptp(scores, axis=0)
    return [
        {
            **dict(zip(("source", "reference"), comparer.held.pairs[i], strict=True)),
            "outputs": [
                {"variant": name, "text": run.translations[i], "chrf": float(score)}
                for (name, run), score in zip(runs.items(), scores[:, i], strict=True)
            ],
        }
        for i in np.argsort(-gaps, kind="stable")[:EXAMPLE_COUNT]
        if gaps[i] > 0
    ]
