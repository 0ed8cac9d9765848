"""From finished runs to a study's results: numbers in results.json, and sentences in examples.json."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import asdict

import numpy as np
from sacrebleu.metrics.base import Metric

from jaxmt.data.corpus import Corpus
from jaxmt.data.scripts import sentence_lengths
from jaxmt.data.tokenizing.base import with_unknown_word
from jaxmt.evaluation.metrics import Scorer
from jaxmt.evaluation.sentences import resampled_scores, score_of, scores_of
from jaxmt.evaluation.significance import Scores, bootstrap_weights, can_resample, compare_groups
from jaxmt.runs.run import Run
from jaxmt.studies.identity import comparable_settings
from jaxmt.studies.plan import Job
from jaxmt.studies.spec import Study
from jaxmt.studies.stored import FORMAT, Record, read_job_result

MEASURES = "bleu", "chrf", "perplexity", "no_unk_bleu", "parameters", "tokens", "seconds"
CURVE_POINTS = 60
BAND_SENTENCES = 10
EXAMPLE_COUNT = 6


def record_run(run: Run) -> Record:
    """All that a study needs of a run."""
    info, metrics = run.info(), run.metrics()
    test, training = info["test"], [row for row in metrics if "loss" in row]
    stride = math.ceil(len(training) / CURVE_POINTS) or 1
    return {
        **{key: test[key] for key in ("bleu", "chrf", "perplexity", "signature", "chrf_signature")},
        **({"no_unk_bleu": test["no_unk"]["bleu"]} if test.get("no_unk") else {}),
        **{key: info[key] for key in ("parameters", "tokens", "seconds", "step", "params_sha256", "precision")},
        "tokenizer_sha256": run.manifest.tokenizer_sha256,
        "train_sha256": run.manifest.data_sha256["train"],
        **{f"test_in_{key}": run.manifest.pairs.get(f"test_in_{key}", 0) for key in ("train", "parent")},
        "in_force": info["in_force"],
        "environment": run.manifest.launches[-1].environment,
        "curves": {
            "loss": _curve(training[::-stride][::-1], "loss"),
            "valid_bleu": _curve([row for row in metrics if "valid_bleu" in row], "valid_bleu"),
        },
        "translations": run.test_translations(),
    }


def _curve(rows: list[Record], key: str) -> dict[str, list[float]]:
    columns = {"tokens": "tokens", "seconds": "seconds", "value": key}
    return {name: [round(row[column], 3) for row in rows] for name, column in columns.items()}


def analyse(study: Study, jobs: Sequence[Job], corpus: Corpus) -> tuple[Record, list[Record]]:
    """The results, and the examples."""
    sources, references = (list(side) for side in zip(*corpus.test, strict=True))
    scorer = Scorer([corpus.references["test"]], study.variants[study.baseline].decode.bleu_tokenizer)
    done: dict[str, list[Record]] = {name: [] for name in study.variants}
    runs = []
    for job in jobs:
        row = {"variant": job.variant, "seed": job.config.seed, "status": job.status}
        if row["status"] == "done":
            done[job.variant].append(record := _scored(job, scorer))
            row |= {key: value for key, value in record.items() if key not in ("translations", "counts", "sentences")}
        elif row["status"] == "failed":
            row["error"] = job.failure.read_text("utf-8", "replace")
        runs.append(row)

    variants = {name: _summary(study, name, records, done[study.baseline]) for name, records in done.items()}
    lengths, unit = sentence_lengths(sources)
    weights, bands = bootstrap_weights(len(sources)), _length_bands(np.maximum(lengths, 1))
    for key, metric in scorer.metrics.items():
        counts = {name: [record["counts"][key] for record in records] for name, records in done.items() if records}
        scores = {name: group_scores(metric, group, weights) for name, group in counts.items()}
        for name in scores.keys() - {study.baseline} if study.baseline in scores else ():
            # Corrected for the comparisons planned, so that a failed variant doesn't flatter the rest.
            difference = compare_groups(
                scores[study.baseline], scores[name], len(variants) - 1, can_resample(references)
            )
            variants[name]["versus_baseline"][key] = asdict(difference)
        for name, group in counts.items() if key == "bleu" else ():
            by_band = [_spread([score_of(metric, each[members]) for each in group]) for members in bands.values()]
            variants[name]["bleu_by_length"] = by_band
    results = {
        "jaxmt_results": FORMAT,
        **{key: getattr(study, key) for key in ("title", "question", "baseline", "seeds")},
        "test_sentences": len(sources),
        "length_unit": unit,
        "length_bands": [{"words": words, "sentences": len(members)} for words, members in bands.items()],
        "variants": list(variants.values()),
        "runs": runs,
    }
    first_runs = {name: records[0] for name, records in done.items() if records}
    return results, _disagreements(sources, references, first_runs, scorer.metrics["chrf"])


def _scored(job: Job, scorer: Scorer) -> Record:
    """Scored here and not by each run, so that runs of any age are measured alike."""
    record = read_job_result(job.result)
    if job.config.tokenizer.kind == "words":
        record["translations"] = with_unknown_word(record["translations"])
    counts = scorer.counts(record["translations"])
    return {**record, **scorer.scores(record["translations"], counts), "counts": counts}


def group_scores(metric: Metric, counts: Sequence[np.ndarray], weights: np.ndarray) -> Scores:
    observed = [score_of(metric, each) for each in counts]
    return Scores(np.array(observed), np.array([resampled_scores(metric, each, weights) for each in counts]))


def _spread(values: list[float]) -> Record:
    return {"mean": statistics.mean(values), "sd": statistics.stdev(values) if len(values) > 1 else None}


def _summary(study: Study, name: str, records: list[Record], baseline_records: list[Record]) -> Record:
    ours, theirs = study.variants[name], study.variants[study.baseline]
    settings, base = comparable_settings(ours), comparable_settings(theirs)
    # Of another kind of model, the keys worth showing are those that its own defaults don't explain.
    if ours.model.kind != theirs.model.kind:
        base |= {f"model.{key}": field.default for key, field in type(ours.model).model_fields.items() if key != "kind"}
    changes = {key: value for key, value in settings.items() if value != base.get(key)}
    if records and baseline_records and records[0]["train_sha256"] != baseline_records[0]["train_sha256"]:
        changes["data.train"] = "other text"
    if ours.tokenizer.pinned != theirs.tokenizer.pinned:
        changes["tokenizer.pinned"] = "another tokenizer"
    if ours.train.init_from != theirs.train.init_from:
        changes["train.init_from"] = "other weights"
    measures = {key: _spread([r[key] for r in records]) for key in MEASURES if records and key in records[0]}
    return {"name": name, "changes": changes, "runs": len(records), **measures, "versus_baseline": {}}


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


def _disagreements(sources: list[str], references: list[str], runs: dict[str, Record], chrf: Metric) -> list[Record]:
    """The sentences with the widest gap in chrF between the best variant and the worst."""
    if len(runs) < 2:
        return []
    scores = np.array([scores_of(chrf, run["counts"]["chrf"]) for run in runs.values()])
    gaps = np.ptp(scores, axis=0)
    return [
        {
            "source": sources[i],
            "reference": references[i],
            "outputs": [
                {"variant": name, "text": run["translations"][i], "chrf": float(score)}
                for (name, run), score in zip(runs.items(), scores[:, i], strict=True)
            ],
        }
        for i in np.argsort(-gaps, kind="stable")[:EXAMPLE_COUNT]
        if gaps[i] > 0
    ]
