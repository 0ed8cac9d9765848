"""Plots of a measure against a size or a setting, from made-up results."""

import json

import pytest
from support import results as made
from support.project import cli

from jaxmt.reports import drawing
from jaxmt.reports.plots import scaling_plot
from jaxmt.reports.scaling import Scaling, scaling_lines


def lines_of(results, *keys):
    scaling = Scaling(results["measure"], *keys)
    curves = scaling_lines(made.view_of(results), scaling).curves
    return {curve.name: (curve.x.tolist(), curve.mean.round(6).tolist()) for curve in curves}


def panel(results, *keys):
    with drawing.style():
        figure = scaling_plot(made.view_of(results), Scaling(results["measure"], *keys))(7.5)
    return figure.axes[0]


def test_a_line_follows_the_key_that_changes_x_and_the_others_tell_lines_apart():
    results = made.grid_study([64, 128], [1000, 10_000])
    by_width = {
        "model.width=64": ([1000, 10_000], [18, 21]),
        "model.width=128": ([1000, 10_000], [19, 22]),
    }
    assert lines_of(results, "pairs") == by_width
    assert lines_of(results, "data.max_pairs") == by_width
    assert lines_of(results, "pairs", "model.width") == by_width
    assert lines_of(results, "parameters") == {
        "data.max_pairs=1000": ([409_604, 1_638_404], [18, 19]),
        "data.max_pairs=10000": ([409_605, 1_638_405], [21, 22]),
    }


def test_variants_are_named_and_never_averaged():
    sizes = {"base": 10, "large": 100, "no dropout": 10}
    facts = {name: {"parameters": made.amount(size)} for name, size in sizes.items()}
    results = made.made_up({"base": 1, "large": 2, "no dropout": 3}, facts=facts)
    assert lines_of(results, "parameters") == {"": ([10, 100], [1, 2]), "no dropout": ([10], [3])}
    labels = {text.get_text(): text.xy for text in panel(results, "parameters").texts}
    assert labels == {"base": (10, 1), "large": (100, 2)}


def test_flops_include_the_teachers_and_no_line_joins_two_kinds_of_pipeline():
    assert lines_of(made.pipeline_study(), "flops") == {
        "base": ([2e12], [3]),
        "back-translated": ([5e12], [1]),
        "distilled": ([5e12], [4]),
        "together": ([5e12], [2]),
    }


def test_the_axis_is_logarithmic_and_the_band_reaches_from_the_lowest_seed_to_the_highest():
    axes = panel(made.grid_study([64], [1000, 10_000]), "pairs")
    assert axes.get_xscale() == "log"
    (band,) = axes.collections
    corners = {(x, round(y, 6)) for x, y in band.get_paths()[0].vertices}
    assert corners == {(1000, 17.8), (1000, 18.3), (10_000, 20.8), (10_000, 21.3)}


def test_values_that_no_log_axis_holds_are_still_shown():
    with_zero = panel(made.grid_study([64], [0, 1000]), "data.max_pairs")
    assert with_zero.get_xscale() == "linear"
    assert with_zero.lines[0].get_xdata().tolist() == [0, 1000]
    with_null = panel(made.grid_study([64], [None, 1000, 10]), "data.max_pairs")
    assert [label.get_text() for label in with_null.get_xticklabels()] == ["10", "1000", "null"]
    assert with_null.lines[0].get_ydata() == pytest.approx([12, 18, 27])


def test_a_grid_plots_itself_and_a_plot_that_was_asked_for_follows_later_results(tmp_path):
    def report(results, *options):
        (tmp_path / "results.json").write_text(json.dumps(results))
        printed = cli("report", tmp_path, *options).stdout
        return printed, {path.stem for path in tmp_path.glob("figures/scaling-*.pdf")}

    asked = tmp_path / "figures/scaling-chrf++-by-parameters.svg"
    results = made.grid_study([64, 128], [1000])
    printed, names = report(results, "--plot", "chrf++", "--x", "parameters")
    assert printed.endswith(f"Plot: {asked}\n")
    assert names == {"scaling-chrf++-by-model.width", asked.stem}
    assert "<h2>chrF++ by parameters</h2>" in (tmp_path / "report.html").read_text()
    before = asked.read_bytes()
    _, names = report(made.grid_study([64], [1000, 10_000]))
    assert names == {"scaling-chrf++-by-data.max_pairs", asked.stem}
    assert asked.read_bytes() != before


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--plot chrf++", "a key in `x`"),
        ("--by pairs", "a measure in `plot`"),
        ("--plot chrf+ --x pairs", "Did you mean 'chrf++'"),
        ("--plot chrf++ --x model.widht", "Did you mean 'model.width'"),
        ("--plot chrf++ --x pairs --by pairs", "another key"),
        ("--plot perplexity --x pairs", "nothing to plot"),
    ],
)
def test_a_plot_that_cannot_be_drawn_is_refused_before_anything_is_written(
    tmp_path, options, message
):
    (tmp_path / "results.json").write_text(json.dumps(made.grid_study()))
    assert message in cli("report", tmp_path, *options.split(), status=1).stderr
    assert [path.name for path in tmp_path.iterdir()] == ["results.json"]
