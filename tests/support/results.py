"""A study's results from scores that are made up, for tests of what reports say and draw."""

from itertools import combinations

from jaxmt.config.loading import shipped_folder
from jaxmt.reports.view import View
from jaxmt.studies.result_files import load_results
from jaxmt.studies.results import PERPLEXITIES, Spread, StudyResults

MEASURES = {
    "bleu": {"label": "BLEU", "higher_is_better": True},
    "chrf++": {"label": "chrF++", "higher_is_better": True},
    "ter": {"label": "TER", "higher_is_better": False},
    "length_error": {"label": "length_error", "higher_is_better": False},
}
SEED_OFFSETS = {1: -0.1, 2: -0.2, 3: 0.3}


def difference(size, significant):
    return {
        "difference": size,
        "low": size - 1,
        "high": size + 1,
        "p_value": 0.01 if significant else 0.5,
        "smallest_detectable": 1.5,
        "covers_seeds": significant is not None,
        "significant": significant,
    }


def scored_set(means, measure="bleu", unclear=(), one_seed=False, tested=combinations):
    """Return a set on which every gap is significant, but for the `unclear` pairs."""
    pairs = []
    for first, second in tested(means, 2):
        significant = None if one_seed else {first, second} not in map(set, unclear)
        differences = {measure: difference(means[second] - means[first], significant)}
        pairs.append({"variants": [first, second], "sentences": 100, "differences": differences})
    variants = {}
    for name, mean in means.items():
        runs = [
            {"seed": seed, "scores": {measure: mean + offset}, "signatures": {measure: "made up"}}
            for seed, offset in SEED_OFFSETS.items()
        ]
        spread = {"mean": mean, "sd": 0.1, "low": mean - 2, "high": mean + 2}
        variants[name] = {"runs": runs, "scores": {measure: spread}}
    for pair in pairs:
        if pair["variants"][0] == "base":
            variants[pair["variants"][1]]["versus_baseline"] = dict(pair)
    return {"sentences": 100, "variants": variants, "pairs": pairs}


def made_up(means, measure="bleu", facts=None, **options):
    """Return results as JSON. `facts` has further fields of each variant, by its name."""
    training = {"parameters": 1, "tokens": 1, "seconds": 1, "step": 1, "precision": "float32"}
    training |= dict.fromkeys(["params_sha256", "tokenizer_sha256", "train_sha256"], "")
    training |= {"environment": {}, "curves": {}}
    perplexities = {name: each.model_dump() for name, each in PERPLEXITIES.items()}
    return {
        "jaxmt_results": StudyResults.model_fields["jaxmt_results"].default,
        "title": "Made up",
        "question": "",
        "baseline": next(iter(means)),
        "seeds": list(SEED_OFFSETS),
        "measure": measure,
        "measures": {measure: MEASURES[measure], **perplexities},
        "comparisons": len(means) - 1,
        "baseline_settings": {},
        "variants": [
            {"name": name, "changes": {}, "runs": 3, **(facts or {}).get(name, {})}
            for name in means
        ],
        "runs": [
            {"variant": name, "seed": seed, "status": "done", "training": training}
            for name in means
            for seed in SEED_OFFSETS
        ],
        "tests": {"test": scored_set(means, measure, **options)},
    }


def shipped(name):
    """Return the results of one of the project's experiments, as JSON of today's format."""
    return load_results(shipped_folder("experiments") / name).model_dump()


def view_of(results):
    study = StudyResults.model_validate(results)
    return View(study, study.scored_on)


def amount(mean):
    return Spread(mean=mean).model_dump()


def grid_study(widths=(64, 128, 512), sizes=(1000, 10_000, 100_000)):
    """Return a grid of widths and corpus sizes. A score is log2(width) + 3 × the size's digits."""
    means = {}
    facts = {}
    for width in widths:
        for size in sizes:
            name = f"model.width={width}, data.max_pairs={size}"
            grid = {"model.width": width, "data.max_pairs": size}
            pairs = size or 10**6
            means[name] = width.bit_length() - 1 + 3 * len(str(pairs))
            # A larger corpus also has a slightly larger vocabulary.
            parameters = amount(100 * width**2 + len(str(pairs)))
            facts[name] = {"grid": grid, "changes": grid, "settings": {**grid, "model.heads": 4}}
            facts[name] |= {"training_pairs": pairs, "parameters": parameters}
    return made_up(means, "chrf++", facts) | {"grid": ["model.width", "data.max_pairs"]}


def multilingual_study():
    """Return two models of both directions, and a bilingual baseline of es-gn."""
    results = made_up({"base": 0, "joint": 0, "warm": 0}, "chrf++")

    def against_base(names, count):
        return [pair for pair in combinations(names, count) if "base" in pair]

    by_direction = {
        "es-aym": scored_set({"joint": 30, "warm": 35}, "chrf++", tested=against_base),
        "es-gn": scored_set(
            {"base": 18, "joint": 20, "warm": 19},
            "chrf++",
            unclear=[("base", "warm")],
            tested=against_base,
        ),
    }
    whole = scored_set({"joint": 25, "warm": 27}, "chrf++")
    return results | {"tests": {"test": whole | {"by_direction": by_direction}}}


def pipeline_study():
    """Return a study with every kind of stage, in a user's metric of errors."""
    needs = {
        "base": [],
        "back-translated": [{"role": "source", "variant": "reverse", "text": "mono.fr"}],
        "distilled": [
            {"role": "target", "variant": "base", "text": "train.en", "decode": {"beam": 1}},
            {"role": "parent", "variant": "base"},
        ],
        "together": [{"role": "ensemble", "variant": "base"}],
    }
    facts = {}
    for name, own in needs.items():
        total = amount(5e12 if own else 2e12)
        facts[name] = {"needs": own, "flops": amount(2e12), "total_flops": total}
    facts["distilled"]["only_generated_text"] = True
    results = made_up(dict(zip(needs, [3, 1, 4, 2], strict=True)), "length_error", facts)
    reverse = {"name": "reverse", "changes": {"model.layers": 2}, "runs": 2, "flops": amount(3e12)}
    statuses = {1: "done", 2: "done", 3: "failed"}
    runs = [{"variant": "reverse", "seed": seed, "status": x} for seed, x in statuses.items()]
    runs[-1]["error"] = "The disk is full."
    return results | {"auxiliary": [reverse], "auxiliary_runs": runs}
