"""A study's tables, as cells that any format can show."""

import json
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NamedTuple

from jaxmt.errors import JaxmtError, suggest
from jaxmt.studies.stored import Record

MEASURES = {
    "bleu": "BLEU",
    "chrf": "chrF",
    "perplexity": "Perplexity",
    "character_perplexity": "Per character",
}
DIGITS = {"character_perplexity": 3}
_COUNTS = "training_pairs", "pairs_reached", "seen_sentences", "compared_on", "diverged"
EFFORT = "pairs", "reached", "tokens", "parameters", "flops"


class Cell(NamedTuple):
    text: str
    significant: bool = False
    """All that bold ever means."""


Table = dict[str, list[Cell]]
"""Each column's heading and cells."""


def spread(measure: Record | None, digits: int = 2) -> str:
    if not measure:
        return ""
    return f"{measure['mean']:.{digits}f}" + (
        "" if measure["sd"] is None else f" ± {measure['sd']:.{digits}f}"
    )


def signed(number: float, digits: int = 2) -> str:
    return f"{number:+.{digits}f}".replace("-", "−")


def amount(number: float) -> str:
    power = min((len(f"{float(f'{number:.3g}'):.0f}") - 1) // 3, 7)
    return f"{number / 1000**power:#.3g}".rstrip(".") + " kMGTPEZ"[power].strip()


def settings(values: Record) -> list[str]:
    return [
        f"{key}: {x if isinstance(x, str) else json.dumps(x, ensure_ascii=False)}"
        for key, x in values.items()
    ]


def is_on_fewer(results: Record, variant: Record) -> bool:
    """Whether its difference from the baseline leaves out sentences that one of the two had seen."""
    return variant.get("compared_on", results["test_sentences"]) < results["test_sentences"]


def difference_cell(versus: Record | None, key: str, on_fewer: bool = False) -> Cell:
    if not versus:
        return Cell("‡" * on_fewer)
    text = partial(signed, digits=DIGITS.get(key, 2))
    interval = "" if versus["low"] is None else f" [{text(versus['low'])}, {text(versus['high'])}]"
    marks = "†" * bool(interval and not versus["covers_seeds"]) + "‡" * on_fewer
    return Cell(text(versus["difference"]) + interval + marks, bool(versus["significant"]))


def p_value(versus: Record | None) -> str:
    if not versus or versus["p_value"] is None:
        return ""
    return ("<0.001" if versus["p_value"] < 0.001 else f"{versus['p_value']:.3f}") + "†" * (
        not versus["covers_seeds"]
    )


def _columns(results: Record) -> dict[str, tuple[str, Callable[[Record], Any]]]:
    """By the names that choose them."""

    def of_measure(key: str, label: str) -> dict[str, tuple[str, Callable[[Record], Any]]]:
        def difference(variant: Record) -> Cell:
            return difference_cell(
                variant["versus_baseline"].get(key), key, is_on_fewer(results, variant)
            )

        digits = DIGITS.get(key, 2)
        has_scores = any(key in variant for variant in results["variants"])
        name, lower = key.replace("_", "-"), label if key in ("bleu", "chrf") else label.lower()
        return {
            name: (
                label,
                lambda x: (
                    "Diverged" if "diverged" in x and has_scores else spread(x.get(key), digits)
                ),
            ),
            f"{name}-difference": (f"Δ {lower} [95% CI]", difference),
            f"{name}-p": (
                "p" if key == "bleu" else f"p, {lower}",
                lambda x: p_value(x["versus_baseline"].get(key)),
            ),
        }

    def mean(key: str, write: Callable[[float], str] = amount) -> Callable[[Record], str]:
        return lambda variant: write(variant[key]["mean"]) if key in variant else ""

    def detectable(variant: Record) -> str:
        size = variant["versus_baseline"].get("bleu", {}).get("smallest_detectable")
        return "" if size is None else f"{size:.2f}"

    def reached(variant: Record) -> str:
        """Count the pairs that the steps got to, if any variant's fell short of all."""
        counted = [each for each in results["variants"] if "pairs_reached" in each]
        any_short = any(each["pairs_reached"] < each["training_pairs"] for each in counted)
        return f"{variant['pairs_reached']:,}" if any_short and "pairs_reached" in variant else ""

    def changes(variant: Record) -> str:
        is_baseline = variant["name"] == results["baseline"]
        return "; ".join(
            settings(results["baseline_settings"] if is_baseline else variant["changes"])
        )

    return {
        "runs": ("Runs", lambda x: f"{x['runs']}/{len(results['seeds'])}"),
        **{
            name: column
            for key, label in MEASURES.items()
            for name, column in of_measure(key, label).items()
        },
        "detectable": ("Detectable", detectable),
        "no-unk": ("BLEU, no UNK", lambda x: spread(x.get("no_unk_bleu"))),
        "pairs": ("Pairs", lambda x: f"{x['training_pairs']:,}" if "training_pairs" in x else ""),
        "reached": ("Pairs reached", reached),
        "tokens": ("Tokens", mean("tokens")),
        "parameters": ("Parameters", mean("parameters")),
        "flops": ("FLOPs", mean("flops")),
        "seconds": ("Seconds", mean("seconds", "{:,.0f}".format)),
        "settings": ("Settings", changes),
    }


def table(results: Record, columns: Iterable[str]) -> Table:
    """A row for each variant. Columns with nothing in them are left out."""
    known, variants = _columns(results), results["variants"]
    built = {"Variant": [Cell(" ".join(variant["name"].split())) for variant in variants]}
    for name in columns:
        if name not in known:
            raise JaxmtError(f"Unknown column '{name}'. {suggest(name, known)}")
        heading, cell = known[name]
        cells = [x if isinstance(x, Cell) else Cell(x) for x in map(cell, variants)]
        built |= {heading: cells} if any(each.text for each in cells) else {}
    return built


def differing(results: Record) -> list[str]:
    """The columns of what was spent and set that are not the same for all variants."""
    known = _columns(results)
    spent = [
        name
        for name in EFFORT
        if len({known[name][1](each) for each in results["variants"]} - {""}) > 1
    ]
    return spent + ["settings"] * any(each["changes"] for each in results["variants"])


def by_length(results: Record) -> Table:
    variants = [each for each in results["variants"] if each["runs"]]
    columns = {
        f"{band['words']} (n = {band['sentences']})": [
            Cell(spread(x["bleu_by_length"][i], 1)) for x in variants
        ]
        for i, band in enumerate(results["length_bands"])
    }
    return {"Variant": [Cell(each["name"]) for each in variants], **columns}


def trials(results: Record) -> Table:
    """Every tuned variant's trials, with their validation scores."""
    rows = [
        (x["name"], x["tuning"], trial)
        for x in results["variants"]
        if "tuning" in x
        for trial in x["tuning"]["trials"]
    ]

    def outcome(tuning: Record, trial: Record) -> str:
        if trial["settings"] != tuning["chosen"]:
            return "" if trial["status"] == "done" else trial["status"]
        return "chosen, at the edge" if tuning["at_edge"] else "chosen"

    scores = {
        MEASURES[key]: [
            Cell(f"{trial[key]:.{DIGITS.get(key, 2)}f}" if key in trial else "")
            for *_, trial in rows
        ]
        for key in ("bleu", "chrf", "character_perplexity")
    }
    return {
        "Variant": [Cell(name) for name, *_ in rows],
        "Settings": [Cell("; ".join(settings(trial["settings"]))) for *_, trial in rows],
        **scores,
        "Outcome": [Cell(outcome(tuning, trial)) for _, tuning, trial in rows],
    }


def pair(results: Record, first: str, second: str) -> Record:
    """The second variant minus the first, corrected for all pairs: `sentences`, and `differences` by measure."""
    names = [each["name"] for each in results["variants"]]
    for name in (name for name in (first, second) if name not in names):
        raise JaxmtError(f"'{name}' is not a variant. {suggest(name, names)}")
    for each in results["pairs"]:
        if list(each["variants"]) == [first, second]:
            return each
        if list(each["variants"]) == [second, first]:
            turned = {key: _turned(versus) for key, versus in each["differences"].items()}
            return {**each, "variants": [first, second], "differences": turned}
    raise JaxmtError(
        f"These results don't compare '{second}' with '{first}'. Run the study with `baseline: {first}`."
    )


def _turned(versus: Record) -> Record:
    negated = {
        key: versus[other] and -versus[other] for key, other in (("low", "high"), ("high", "low"))
    }
    return {**versus, **negated, "difference": -versus["difference"]}


def pairs(results: Record, keys: Iterable[str], shown: Iterable[Record] | None = None) -> Table:
    rows = results["pairs"] if shown is None else list(shown)
    built = {"Variants": [Cell("{1} − {0}".format(*each["variants"])) for each in rows]}
    for key in keys:
        cells = [
            difference_cell(
                x["differences"].get(key), key, x["sentences"] < results["test_sentences"]
            )
            for x in rows
        ]
        if any(each.text for each in cells):
            built[f"Δ {MEASURES[key]}"] = cells
            built[f"p, {MEASURES[key]}"] = [Cell(p_value(x["differences"].get(key))) for x in rows]
    return built


def variant_rows(results: Record) -> list[Record]:
    """The table as programs read it: one flat row of numbers for each variant."""
    rows = []
    for variant in results["variants"]:
        row = {
            "variant": variant["name"],
            "changes": "; ".join(settings(variant["changes"])),
            "runs": variant["runs"],
        }
        row |= {key: variant[key] for key in _COUNTS if key in variant}
        for key, value in variant.items():
            if isinstance(value, dict) and "mean" in value:
                row |= {key: value["mean"], f"{key}_sd": value["sd"]}
        for metric, versus in variant["versus_baseline"].items():
            row |= {
                f"{metric}_{key}": value
                for key, value in versus.items()
                if key not in ("seeds_needed", "test_set_variance")
            }
        if tuning := variant.get("tuning"):
            row |= {
                "tuned": "; ".join(settings(tuning["chosen"] or {})),
                "tuned_at_edge": bool(tuning["at_edge"]),
            }
        rows.append(row)
    return rows
