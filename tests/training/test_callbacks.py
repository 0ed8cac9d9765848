"""The names that a callback's metrics may have."""

import pytest

import jaxmt
from jaxmt import JaxmtError
from jaxmt.lifecycle.callbacks import Event, measurements, validation_keys
from jaxmt.studies.stored import record_run


def test_the_names_that_jaxmt_writes_are_taken_and_no_others(trained):
    run = jaxmt.Run(trained())
    rows = run.metrics()
    written = {name for row in rows for name in row}
    for_other_sets = {"valid_empty_references", "valid_by_direction"}
    assert written - rows[0].keys() == validation_keys(run) - for_other_sets
    event = Event(step=7, params={}, metrics=rows[0], model=None, run=run)
    for name in written:
        with pytest.raises(JaxmtError, match="whose name is taken"):
            measurements([lambda event, name=name: {name: 1}], event)


def test_a_callbacks_validation_metric_misleads_neither_studies_nor_verify(
    files, trained, tmp_path
):
    run = jaxmt.train(
        files / "transformer.yaml", tmp_path, callbacks=[lambda event: {"valid_ter": 0.5}]
    )
    assert [row["valid_ter"] for row in run.metrics() if "loss" in row] == [0.5] * 18
    assert jaxmt.verify(run, steps=2).reproduces
    curves = record_run(run).curves
    for name, expected in record_run(jaxmt.Run(trained())).curves.items():
        assert curves[name].value == expected.value
        assert curves[name].tokens == expected.tokens
