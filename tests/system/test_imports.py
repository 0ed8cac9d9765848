"""Importing jaxmt loads only what is used."""

import subprocess
import sys

import pytest

import jaxmt


def test_every_export_exists_and_so_do_the_library_packages():
    assert {"decoding", "models", "training", "register_cell"} <= set(dir(jaxmt))
    for name in jaxmt.__all__:
        assert getattr(jaxmt, name)
    assert not hasattr(jaxmt, "trian")


@pytest.mark.slow
@pytest.mark.parametrize(("name", "library"), [("JaxmtError", "jax"), ("Run", "flax")])
def test_a_name_loads_no_library_that_it_does_not_need(name, library):
    code = f"import sys, jaxmt; jaxmt.{name}; assert '{library}' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)
