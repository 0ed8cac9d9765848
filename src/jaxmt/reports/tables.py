"""A study's results table, and how to keep text as text in each format."""

import csv
import io
import json
import re
import statistics
from typing import Any

from jaxmt.evaluation.significance import FEWEST_SENTENCES
from jaxmt.studies.stored import Record

_LATEX = {
    **{character: "\\" + character for character in "&%$#_{}"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "[": "{[}", "]": "{]}", "*": "{*}", '"': r"\texttt{\char34}"},
    **{"±": r"$\pm$", "Δ": r"$\Delta$", "−": "$-$", "†": r"\dag{}"},
}


def spread(measure: Record | None, digits: int = 2) -> str:
    if not measure:
        return ""
    return f"{measure['mean']:.{digits}f}" + ("" if measure["sd"] is None else f" ± {measure['sd']:.{digits}f}")


def signed(number: float) -> str:
    return f"{number:+.2f}".replace("-", "−")


def _amount(measure: Record | None) -> str:
    if not measure:
        return ""
    return f"{measure['mean'] / 1e6:.2f}M" if measure["mean"] >= 1e6 else f"{measure['mean'] / 1e3:.0f}k"


def changes(variant: Record) -> list[str]:
    return [f"{key}: {x if isinstance(x, str) else json.dumps(x)}" for key, x in variant["changes"].items()]


def difference_cells(versus: Record | None, label: str) -> dict[str, str]:
    if not versus:
        return dict.fromkeys((f"Δ {label} [95% CI]", "p", "Detectable"), "")
    if versus["low"] is None:
        return {f"Δ {label} [95% CI]": signed(versus["difference"]), "p": "", "Detectable": ""}
    mark = "" if versus["covers_seeds"] else "†"
    difference, low, high = (signed(versus[key]) for key in ("difference", "low", "high"))
    return {
        f"Δ {label} [95% CI]": f"{difference} [{low}, {high}]{mark}",
        "p": ("<0.001" if versus["p_value"] < 0.001 else f"{versus['p_value']:.3f}") + mark,
        "Detectable": f"{versus['smallest_detectable']:.2f}{mark}",
    }


def rows(results: Record) -> list[dict[str, str]]:
    """The table as people read it."""
    has_no_unk = any("no_unk_bleu" in variant for variant in results["variants"])
    return [
        {
            "Variant": " ".join(variant["name"].split()),
            "Runs": f"{variant['runs']}/{len(results['seeds'])}",
            "BLEU": spread(variant.get("bleu")),
            **difference_cells(variant["versus_baseline"].get("bleu"), "BLEU"),
            **({"BLEU, no UNK": spread(variant.get("no_unk_bleu"))} if has_no_unk else {}),
            "chrF": spread(variant.get("chrf")),
            "Perplexity": spread(variant.get("perplexity")),
            "Parameters": _amount(variant.get("parameters")),
            "Tokens": _amount(variant.get("tokens")),
            "Seconds": f"{variant['seconds']['mean']:,.0f}" if variant["runs"] else "",
        }
        for variant in results["variants"]
    ]


def notes(results: Record) -> list[str]:
    """What a reader of the table has to know."""
    done = [run for run in results["runs"] if run["status"] == "done"]
    compared = [versus for variant in results["variants"] for versus in variant["versus_baseline"].values()]
    lines = [f"Mean ± standard deviation over seeds, on {results['test_sentences']:,} test sentences."]
    if compared:
        lines[0] += (
            f" Differences are from the baseline, {results['baseline']}. Intervals and p-values are corrected for "
            f"{len(results['variants']) - 1} comparison(s). Detectable is the smallest true difference that "
            "would be found four times in five."
        )
    if any(versus["low"] is None for versus in compared):
        lines.append(f"With fewer than {FEWEST_SENTENCES} distinct test sentences, there is no interval or p-value.")
    elif not all(versus["covers_seeds"] for versus in compared):
        lines.append(
            "† With one seed, seed variation is unknown: these figures leave it out and can't settle a difference."
        )
    if len({run["tokenizer_sha256"] for run in done}) > 1:
        lines.append(
            "The variants use different tokenizers, so their perplexities and token counts are not comparable."
        )
    if len({(run["variant"], run["precision"]) for run in done}) > len({run["variant"] for run in done}):
        lines.append("Runs of one variant differ in precision, because `auto` met different hardware.")
    if len({json.dumps(run["environment"], sort_keys=True) for run in done}) > 1:
        lines.append("The runs were made with different hardware, versions or code: see `environment` in results.json.")
    if missing := len(results["runs"]) - len(done):
        lines.append(
            f"{missing} of {len(results['runs'])} runs failed or are unfinished, and are left out of the means."
        )
    for key, where in ("train", "its training data"), ("parent", "the training data behind its train.init_from"):
        for name, count in {run["variant"]: run.get(f"test_in_{key}") for run in done}.items():
            if count:
                lines.append(f"{name}: {count:,} of the test sources are also in {where}, which flatters its scores.")
    if given := [run for run in done if "as_given" in run]:
        names = dict.fromkeys(run["variant"] for run in given)
        means = {name: statistics.mean(r["as_given"]["bleu"] for r in given if r["variant"] == name) for name in names}
        listed = "; ".join(f"{name} {mean:.2f}" for name, mean in means.items())
        lines.append(f"The references were normalised, as the signatures show. BLEU against them as given: {listed}.")
    return lines + [
        f"{name}: {done[0][key]}" for name, key in (("BLEU", "signature"), ("chrF", "chrf_signature")) if done
    ]


def _cells(results: Record) -> list[list[str]]:
    table = rows(results)
    return [list(table[0]), *(list(row.values()) for row in table)]


def markdown(results: Record) -> str:
    def escape(text: str) -> str:
        return re.sub(r"([\\`*_\[\]<>|&$~#])", r"\\\1", " ".join(text.split()))

    header, *body = ("| " + " | ".join(map(escape, cells)) + " |" for cells in _cells(results))
    rule = "|---|" + "--:|" * (len(_cells(results)[0]) - 1)
    return "\n".join([header, rule, *body, *(f"\n{escape(note)}" for note in notes(results))]) + "\n"


def latex(results: Record) -> str:
    def escape(text: str) -> str:
        return "".join(_LATEX.get(character, character) for character in text)

    header, *body = (" & ".join(map(escape, cells)) + r" \\" for cells in _cells(results))
    begin = r"\begin{tabular}{l" + "r" * (len(_cells(results)[0]) - 1) + "}"
    comments = [f"% {' '.join(note.split())}" for note in notes(results)]
    return "\n".join([*comments, begin, r"\hline", header, r"\hline", *body, r"\hline", r"\end{tabular}"]) + "\n"


def variant_rows(results: Record) -> list[Record]:
    """The table as programs read it: one flat row of numbers for each variant."""
    table = []
    for variant in results["variants"]:
        row = {"variant": variant["name"], "changes": "; ".join(changes(variant)), "runs": variant["runs"]}
        for key, value in variant.items():
            if isinstance(value, dict) and "mean" in value:
                row |= {key: value["mean"], f"{key}_sd": value["sd"]}
        for metric, versus in variant["versus_baseline"].items():
            row |= {f"{metric}_{key}": value for key, value in versus.items()}
        table.append(row)
    return table


def comma_separated(results: Record) -> str:
    def as_text(value: Any) -> Any:  # a spreadsheet would run a name such as "=1+1" or "-dropout" as a formula
        return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")) else value

    table, text = variant_rows(results), io.StringIO()
    writer = csv.DictWriter(text, list({key: None for row in table for key in row}), lineterminator="\n")
    writer.writeheader()
    writer.writerows({key: as_text(value) for key, value in row.items()} for row in table)
    return text.getvalue()
