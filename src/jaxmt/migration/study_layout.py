"""Lays out an earlier results.json or examples.json as today's.

Up to format 3, a study had BLEU and chrF, and the main set's scores lay among all else.
"""

from jaxmt.migration.run_files import Json
from jaxmt.studies.results import PERPLEXITIES, RESULTS_FORMAT

_METRICS = {
    "bleu": {"label": "BLEU", "higher_is_better": True},
    "chrf": {"label": "chrF", "higher_is_better": True},
}
_MEASURES = {**_METRICS, **PERPLEXITIES}


def upgraded_layout(results: Json) -> Json:
    """Return the results in today's format."""
    if results["jaxmt_results"] == RESULTS_FORMAT:
        return results
    # SciPy's optimiser is slow to import, and only old results need it.
    from jaxmt.migration.study_results import retested_results

    results = retested_results(results)
    test_sets = {results["scored_on"]: results, **results["tests"]}
    return {
        **results,
        "jaxmt_results": RESULTS_FORMAT,
        "measure": "bleu",
        "measures": _MEASURES,
        "comparisons": (len(results["variants"]) - 1) * len(test_sets),
        "variants": [_variant(variant) for variant in results["variants"]],
        "runs": [_run(run) for run in results["runs"]],
        "tests": {name: _test_set(results, scores) for name, scores in test_sets.items()},
    }


def upgraded_examples(examples: Json) -> Json:
    """Name the measure of the sentences' scores, which was always chrF."""
    for sentence in examples.get("disagreements", []):
        if "measure" not in sentence:
            sentence["measure"] = "chrf"
            for output in sentence["outputs"]:
                output["score"] = output["chrf"]
    return examples


def _scores(row: Json) -> Json:
    return {name: row[name] for name in _MEASURES if name in row}


def _no_unk(row: Json) -> Json:
    return {"bleu": row["no_unk_bleu"]} if "no_unk_bleu" in row else {}


def _variant(variant: Json) -> Json:
    upgraded = {**variant, "total_flops": variant.get("flops")}
    if "tuning" in variant:
        trials = [{**trial, "scores": _scores(trial)} for trial in variant["tuning"]["trials"]]
        upgraded["tuning"] = {**variant["tuning"], "trials": trials}
    return upgraded


def _run(run: Json) -> Json:
    return {**run, "training": run if run["status"] == "done" else None}


def _test_set(results: Json, test_set: Json) -> Json:
    variants = {}
    for variant, row in zip(results["variants"], test_set["variants"], strict=True):
        name = variant["name"]
        runs = []
        for run, scores in zip(results["runs"], test_set["runs"], strict=True):
            if run["variant"] == name and run["status"] == "done":
                runs.append(_run_scores(run["seed"], scores))
        variants[name] = {
            "runs": runs,
            "scores": _scores(row),
            "no_unk": _no_unk(row),
            "by_length": [band for band in row.get("bleu_by_length", []) if runs],
            "seen_sentences": row.get("seen_sentences", 0),
        }
        if row["versus_baseline"] or "compared_on" in row:
            variants[name]["versus_baseline"] = {
                "variants": [results["baseline"], name],
                "sentences": row.get("compared_on", test_set["test_sentences"]),
                "differences": row["versus_baseline"],
            }
    return {
        "sentences": test_set["test_sentences"],
        "length_unit": test_set["length_unit"],
        "length_bands": [{**band, "label": band["words"]} for band in test_set["length_bands"]],
        "variants": variants,
        "pairs": test_set["pairs"],
    }


def _run_scores(seed: int, row: Json) -> Json:
    return {
        "seed": seed,
        "scores": _scores(row),
        "signatures": {"bleu": row["signature"], "chrf": row["chrf_signature"]},
        "as_given": _scores(row.get("as_given", {})),
        "no_unk": _no_unk(row),
        "split_lines": row.get("split_lines", 0),
    }
