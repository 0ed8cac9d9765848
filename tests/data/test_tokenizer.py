import json

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from sacrebleu import BLEU
from support.project import short_pairs

from jaxmt.analysis.words import sentences_from_text
from jaxmt.config.data import TokenizerConfig
from jaxmt.data.text import clean
from jaxmt.data.tokenizing.kinds import train_tokenizer
from jaxmt.data.tokenizing.shortlists import Words
from jaxmt.tokens import EOS, PAD, UNK

PAIRS = short_pairs(600)
SUBWORDS = train_tokenizer(TokenizerConfig(vocab_size=500), PAIRS, 600)


@given(st.text(st.characters(exclude_categories=["Cs"], exclude_characters="▁\0")))
@example("… ﻻ 5\u00a0€ a\u200cb\tc </s> <unk> <pad> 猫")
def test_any_text_comes_back_without_unknown_tokens(text):
    text = " ".join(filter(None, clean(text).split(" ")))
    (ids,) = SUBWORDS.encode([text], "target")
    assert ids[-1] == EOS and not {PAD, UNK, EOS} & set(ids[:-1])
    assert SUBWORDS.decode(ids[:-1]) == text


def test_bytes_cannot_spell_a_line_break():
    ids = [SUBWORDS.processor.piece_to_id(f"<0x{byte:02X}>") for byte in "a\nb\rc\u2028d".encode()]
    assert SUBWORDS.decode(ids) == "a b c d"


@pytest.mark.parametrize("kind", ["bpe", "unigram"])
def test_training_repeats_also_when_it_samples(kind):
    config = TokenizerConfig(kind=kind, vocab_size=400, sample_pairs=250)
    assert (
        train_tokenizer(config, PAIRS, 600).data == train_tokenizer(config, iter(PAIRS), 600).data
    )


def test_each_language_has_its_own_shortlist():
    config = TokenizerConfig(kind="words", vocab_size=6, moses={"source": "en", "target": "fr"})
    words = train_tokenizer(config, [("the cat, the cat, no", "l'eau, l'eau, non")], 1)
    assert words.pieces(words.encode(["no cat, the"], "source")[0], "source") == [
        "<unk>",
        "cat",
        ",",
        "the",
        "</s>",
    ]
    assert words.decode(words.encode(["l'eau, cat"], "target")[0][:-1]) == "l'eau, ⁇"
    assert [words.token_bytes(allowed)[UNK] for allowed in (False, True)] == [None, "⁇".encode()]


@pytest.mark.parametrize("name", ["13a", "intl", "zh", "char", "none"])
def test_the_unknown_word_is_one_bleu_token(name):
    words = train_tokenizer(TokenizerConfig(kind="words", vocab_size=5), [("a b", "x y")], 1)
    text = words.decode(words.encode(["x zebra y"], "target")[0][:-1])
    assert BLEU(tokenize=name).corpus_score([text], [["x z y"]]).sys_len == 3


@pytest.mark.parametrize(
    ("language", "line"), [("th", "น้ำ ที่นี่ ดี!"), ("fa", "من می\u200cخواهم کتاب\u200cها را!")]
)
def test_moses_keeps_marks_and_joiners_within_their_words(language, line):
    config = TokenizerConfig(
        kind="words", vocab_size=99, moses={"source": language, "target": language}
    )
    words = train_tokenizer(config, [(line, line)], 1)
    (ids,) = words.encode([line], "target")
    assert (
        words.pieces(ids, "target") == [*line[:-1].split(), "!", "</s>"]
        and words.decode(ids[:-1]) == line
    )


def test_a_shortlist_of_format_1_splits_as_it_was_counted():
    stored = {
        "moses": {"source": "fa", "target": "fa"},
        "source": ["می", "\u200c", "خواهم"],
        "target": [],
    }
    assert Words(json.dumps(stored).encode()).encode(["می\u200cخواهم"], "source") == [
        [3, 4, 5, EOS]
    ]


def test_moses_tokens_find_their_words_and_are_those_of_the_whole_line():
    line = "See No. 5, etc. and <unk> (don't\u00a0go) now."
    config = TokenizerConfig(kind="words", vocab_size=99, moses={"source": "en", "target": "en"})
    tokenizer = train_tokenizer(config, [(line.replace("<unk>", ""),) * 2], 1)
    (sentence,) = sentences_from_text(tokenizer, [line], "target")
    assert [sentence.ids] == tokenizer.encode([line], "target")
    grouped = [
        [p for p, owner in zip(sentence.pieces, sentence.word_ids, strict=True) if owner == i]
        for i in range(8)
    ]
    assert [" ".join(pieces) for pieces in grouped] == [
        "See",
        "No.",
        "5 ,",
        "etc.",
        "and",
        "<unk>",
        "( don 't go )",
        "now .",
    ]
