"""The columns of a study's main table, which has one row for each variant."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from operator import attrgetter
from typing import NamedTuple

from jaxmt.errors import JaxmtError, suggest
from jaxmt.reports.cells import (
    Cell,
    Table,
    difference_cell,
    format_amount,
    format_mean_and_interval,
    format_mean_and_sd,
    format_settings,
    format_value,
    has_content,
    one_line,
    p_value_cell,
)
from jaxmt.reports.pipelines import describe_pipeline
from jaxmt.reports.view import View, runs_of
from jaxmt.studies.results import PERPLEXITIES, Spread, VariantResult

COST_COLUMNS = ("pairs", "reached", "tokens", "parameters", "flops", "total-flops")
DESIGN_COLUMNS = (*COST_COLUMNS, "seconds", "pipeline", "settings")
"""These say what a variant is and what it cost, whatever the test set."""


class Column(NamedTuple):
    """A column has a heading, and makes one cell for each variant."""

    heading: str
    make_cell: Callable[[View, VariantResult], Cell]


def variant_table(
    view: View, names: Iterable[str], variants: Sequence[VariantResult] | None = None
) -> Table:
    """Return the named columns, by default for all variants. Empty columns are left out."""
    if variants is None:
        variants = view.study.variants
    known = _columns_by_name(view)
    table = {"Variant": [Cell(one_line(variant.name)) for variant in variants]}
    for name in names:
        if name not in known:
            raise JaxmtError(f"Unknown column '{name}'. {suggest(name, known)}")
        for column in known[name]:
            cells = [column.make_cell(view, variant) for variant in variants]
            if has_content(cells):
                table[column.heading] = cells
    return table


def tested_columns(measure: str) -> list[str]:
    """Return the names of a measure's score, its difference from the baseline, and its p-value."""
    name = _column_name(measure)
    return [name, f"{name}-difference", f"{name}-p"]


def score_columns(view: View, detectable: bool = True) -> list[str]:
    """Return the names of the study's measure with its test, and then of the other metrics."""
    names = tested_columns(view.measure)
    if detectable:
        names.append("detectable")
    return [*names, "no-unk", *view.metrics[1:]]


def perplexity_columns() -> list[str]:
    """Return the names of both perplexities, with their tests."""
    return [name for measure in PERPLEXITIES for name in tested_columns(measure)]


def differing_columns(view: View) -> list[str]:
    """Return the names of the costs in which the variants differ, and of what else they set."""
    names = []
    for name in *COST_COLUMNS, "pipeline", "settings":
        _, *columns = variant_table(view, [name]).values()
        texts = {cell.text for cells in columns for cell in cells if cell.text}
        fewest = 2 if name in COST_COLUMNS else 1
        if len(texts) >= fewest:
            names.append(name)
    return names


def _columns_by_name(view: View) -> dict[str, list[Column]]:
    """Return the columns under the names that `jaxmt report --columns` takes."""
    label = view.label()
    single = {
        **_measure_columns(view),
        "runs": Column("Runs", _runs),
        "mean": Column(f"Mean {label} [95% CI]", _mean_with_interval),
        "detectable": Column("Detectable", _detectable),
        "no-unk": Column(f"{view.label(_no_unk_measure(view))}, no UNK", _without_unknown_words),
        "pairs": Column("Pairs", _training_pairs),
        "reached": Column("Pairs reached", _pairs_reached),
        "tokens": Column("Tokens", partial(_amount, attrgetter("tokens"))),
        "parameters": Column("Parameters", partial(_amount, attrgetter("parameters"))),
        "flops": Column("FLOPs", partial(_amount, attrgetter("flops"))),
        "total-flops": Column("Total FLOPs", _total_flops),
        "seconds": Column("Seconds", _seconds),
        "pipeline": Column("Pipeline", _pipeline),
        "settings": Column("Settings", _settings),
    }
    grid = {key: Column(key, partial(_grid_value, key)) for key in view.study.grid}
    columns = {name: [column] for name, column in (single | grid).items()}
    columns["grid"] = list(grid.values())
    columns["directions"] = [
        Column(str(part.direction), partial(_direction_score, part)) for part in view.directions
    ]
    return columns


def _column_name(measure: str) -> str:
    return measure.replace("_", "-") if measure in PERPLEXITIES else measure


def _measure_columns(view: View) -> dict[str, Column]:
    """Return three columns for each measure: its score, its difference and its p-value."""
    columns = {}
    for measure in view.study.measures:
        label = view.label(measure)
        inline = label.lower() if measure in PERPLEXITIES else label
        p_heading = "p" if measure == view.measure else f"p, {inline}"
        score, difference, p_value = tested_columns(measure)
        columns[score] = Column(label, partial(_score, measure))
        columns[difference] = Column(f"Δ {inline} [95% CI]", partial(_difference, measure))
        columns[p_value] = Column(p_heading, partial(_p_value, measure))
    return columns


def _runs(view: View, variant: VariantResult) -> Cell:
    return Cell(f"{variant.runs}/{len(runs_of(view.study, variant))}")


def _grid_value(key: str, view: View, variant: VariantResult) -> Cell:
    return Cell(format_value(variant.grid[key]) if key in variant.grid else "")


def _has_diverged_here(view: View, variant: VariantResult) -> bool:
    return bool(variant.diverged) and variant.name in view.scores.variants


def _score(measure: str, view: View, variant: VariantResult) -> Cell:
    is_measured = any(view.spread(other, measure) for other in view.variants)
    if is_measured and _has_diverged_here(view, variant):
        return Cell("Diverged")
    return Cell(format_mean_and_sd(view.spread(variant, measure), view.decimals(measure)))


def _direction_score(direction: View, view: View, variant: VariantResult) -> Cell:
    if _has_diverged_here(direction, variant):
        return Cell("Diverged")
    spread = direction.spread(variant)
    return Cell(f"{spread.mean:.{view.decimals()}f}" if spread else "")


def _mean_with_interval(view: View, variant: VariantResult) -> Cell:
    if _has_diverged_here(view, variant):
        return Cell("Diverged")
    return Cell(format_mean_and_interval(view.spread(variant), view.decimals()))


def _difference(measure: str, view: View, variant: VariantResult) -> Cell:
    on_subset = view.is_on_subset(view.versus_baseline(variant))
    return difference_cell(view.difference(variant, measure), view.decimals(measure), on_subset)


def _p_value(measure: str, view: View, variant: VariantResult) -> Cell:
    return p_value_cell(view.difference(variant, measure))


def _detectable(view: View, variant: VariantResult) -> Cell:
    difference = view.difference(variant)
    if difference is None or difference.smallest_detectable is None:
        return Cell("")
    return Cell(f"{difference.smallest_detectable:.{view.decimals()}f}")


def _no_unk_measure(view: View) -> str:
    """Return the first metric that was also scored on the sentences without unknown words."""
    for measure in view.metrics:
        if any(measure in scores.no_unk for scores in view.scores.variants.values()):
            return measure
    return view.measure


def _without_unknown_words(view: View, variant: VariantResult) -> Cell:
    measure = _no_unk_measure(view)
    spread = view.scores_of(variant).no_unk.get(measure)
    return Cell(format_mean_and_sd(spread, view.decimals(measure)))


def _training_pairs(view: View, variant: VariantResult) -> Cell:
    return Cell("" if variant.training_pairs is None else f"{variant.training_pairs:,}")


def _pairs_reached(view: View, variant: VariantResult) -> Cell:
    """Count the pairs that training got to, but only if some variant did not get to all of its."""
    counted = [other for other in view.study.variants if other.pairs_reached is not None]
    any_fell_short = any(other.pairs_reached != other.training_pairs for other in counted)
    if not any_fell_short or variant.pairs_reached is None:
        return Cell("")
    return Cell(f"{variant.pairs_reached:,}")


def _amount(
    read: Callable[[VariantResult], Spread | None], view: View, variant: VariantResult
) -> Cell:
    spread = read(variant)
    return Cell(format_amount(spread.mean) if spread else "")


def _total_flops(view: View, variant: VariantResult) -> Cell:
    """Add the FLOPs of teachers and parents, but only if some variant has any."""
    if all(other.total_flops == other.flops for other in view.study.variants):
        return Cell("")
    return _amount(attrgetter("total_flops"), view, variant)


def _seconds(view: View, variant: VariantResult) -> Cell:
    return Cell(f"{variant.seconds.mean:,.0f}" if variant.seconds else "")


def _pipeline(view: View, variant: VariantResult) -> Cell:
    return Cell(describe_pipeline(variant))


def _settings(view: View, variant: VariantResult) -> Cell:
    """List the settings that differ, but for the grid's keys, which have columns of their own."""
    study = view.study
    settings = study.baseline_settings if variant.name == study.baseline else variant.changes
    others = {key: value for key, value in settings.items() if key not in variant.grid}
    return Cell(format_settings(others))
