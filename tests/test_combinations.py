"""Features used together. `make test-combinations` runs 200 draws, of which these are a few."""

import pytest
from support import draws
from support.journey import check_draw

DRAWS = 0, 5, 9
"""They cover several devices, an import, held-out sets, tags, weights, a custom model, languages,
filters, characters, other metrics and both budgets."""


@pytest.mark.slow
@pytest.mark.parametrize("number", DRAWS)
def test_a_drawn_project_keeps_the_promises_through_every_command(number, tmp_path):
    check_draw(number, tmp_path)


def test_a_draw_depends_on_its_number_alone(tmp_path):
    assert draws.draw(7, tmp_path) == draws.draw(7, tmp_path) != draws.draw(8, tmp_path)
