"""Every translation is text, whatever the model would rather write."""

import unicodedata

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import jaxmt
from jaxmt.decoding.constraint import START
from jaxmt.inference.utf8_constraint import Utf8Constraint
from jaxmt.tokens import EOS

BYTES = Utf8Constraint([None] * 3 + [bytes([byte]) for byte in range(256)])


def is_text(data):
    try:
        text = data.decode()
    except UnicodeDecodeError:
        return False
    categories = set(map(unicodedata.category, text))
    return (
        "\ufffd" not in text
        and "Cc" not in categories
        and bool(categories - {"Zs", "Zl", "Zp", "Cf"})
    )


PARTS = st.sampled_from(
    [*"a é€猫😀\t\x7f\x85\xa0\u200b\u200f\u3000\ufffd\ufffc\ud7ff\U0010ffff"]
).map(str.encode)


@settings(max_examples=300)
@given(
    st.lists(PARTS | st.integers(0, 255).map(lambda byte: bytes([byte])), max_size=4).map(b"".join)
)
@example(b"a\xed\xa0\x80")
@example(b"a\xe0\x80\x80")
@example(b"a\xf4\x90\x80\x80")
def test_the_automaton_accepts_just_what_is_text(data):
    state = START
    for token in *(3 + byte for byte in data), EOS:
        state = BYTES.transitions[state, BYTES.kinds[token]] if state >= 0 else state
    assert (state >= 0) == is_text(data)


@pytest.mark.parametrize(
    "options",
    [{"beam": 1}, {"beam": 50, "n_best": 50}, {"sample": True, "n_best": 300}],
    ids=["greedy", "beam", "samples"],
)
@pytest.mark.parametrize(
    "favourites",
    [["</s>", "▁", "<0x20>"], [f"<0x{byte:02X}>" for byte in range(256)]],
    ids=["blank", "bytes"],
)
def test_a_model_that_prefers_nothing_or_bytes_writes_text_up_to_its_last_token(
    untrained, options, favourites
):
    translator = untrained("rnnsearch")
    pieces, bias = translator.tokenizer.vocabulary("target"), np.zeros(700, np.float32)
    bias[[*map(pieces.index, favourites)]] = 20
    params = [{**translator.params[0], "output_bias": bias}]
    translator = jaxmt.Translator(
        translator.models, params, translator.tokenizer, translator.settings
    )
    found = translator.search(
        ["-", "A DOG RUNS."], max_extra_length=0, max_length_ratio=1, **options
    )
    for each in (each for translations in found for each in translations):
        spelt = translator.tokenizer.processor.decode(each.ids)
        assert is_text(each.text.encode()) and is_text(spelt.encode())
