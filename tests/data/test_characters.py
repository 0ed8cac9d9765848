"""The tokenizer with one token for each character."""

import pytest

from jaxmt.analysis.words import sentence_from_translation, sentences_from_text
from jaxmt.config.data import TokenizerConfig
from jaxmt.data.tags import Tags
from jaxmt.data.tokenizing.kinds import load_tokenizer, train_tokenizer
from jaxmt.tokens import UNK

CONFIG = TokenizerConfig(kind="characters")
PAIRS = [("año V;PST", "कि 猫\u00a0x"), ("F<bt>2", "a b")]
TAGS = ["<2hi>", "<2ja>", "<bt>"]
LEARNT = train_tokenizer(CONFIG, PAIRS, 2, TAGS)
TOKENIZER = load_tokenizer(CONFIG, LEARNT.data).with_tags(
    Tags(known=("<bt>",), directions=(("es", "hi"), ("es", "ja")))
)


def test_both_sides_share_one_id_for_each_character():
    characters = set("".join(source + target for source, target in PAIRS))
    assert TOKENIZER.size == 3 + len(TAGS) + len(characters)
    line = "猫 año\u00a0कि"
    (ids,) = TOKENIZER.encode([line], "target")
    assert len(ids) == len(line) + 1 and [ids] == TOKENIZER.encode([line], "source")
    assert TOKENIZER.decode(ids[:-1]) == line
    assert b"".join(TOKENIZER.token_bytes(False)[token] for token in ids[:-1]) == line.encode()


def test_a_character_that_training_lacks_is_unknown():
    (ids,) = TOKENIZER.encode(["aéa"], "source")
    assert ids[1] == UNK and TOKENIZER.decode(ids[:-1]) == "a⁇a"
    assert TOKENIZER.unknown_characters("<2hi> aéa", "source") == "é"


@pytest.mark.parametrize("start", [["<2hi>"], ["<2ja>", "<bt>"]])
def test_words_have_the_tokens_that_search_reads(start):
    line = " ".join([*start, "año \t a\u00a0b x"])
    (sentence,) = sentences_from_text(TOKENIZER, [line], "source")
    assert [sentence.ids] == TOKENIZER.encode([line], "source")
    spelt = [""] * len(sentence.words)
    for piece, word in zip(sentence.pieces, sentence.word_ids, strict=True):
        spelt[word] += piece
    assert spelt == [*start, "año", "▁a\u00a0b", "▁x", "</s>"]


def test_a_translation_is_grouped_into_words_at_its_spaces():
    (ids,) = TOKENIZER.encode(["año a 猫"], "target")
    assert sentence_from_translation(TOKENIZER, ids).words == ["año", "a", "猫", "</s>"]
