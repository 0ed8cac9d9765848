"""The hints that follow an unknown name."""

import pytest

from jaxmt.errors import suggest

CHOICES = ["BLEU", "decoder_layers", "layer_drop", "layers", "width"]


@pytest.mark.parametrize(
    ("typo", "meant"), [("blue", "BLEU"), ("Widht", "width"), ("layerdrop", "layer_drop")]
)
def test_a_typo_gets_the_nearest_choice(typo, meant):
    assert suggest(typo, CHOICES) == f"Did you mean '{meant}'?"


@pytest.mark.parametrize("name", ["encoder_layers", "layer_norm", "bold", ""])
def test_another_word_gets_the_list(name):
    assert suggest(name, CHOICES) == f"Choose from: {', '.join(CHOICES)}."
