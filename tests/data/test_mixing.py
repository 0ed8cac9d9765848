"""Weights, tags, sampled subwords, and tokenizers from elsewhere."""

import io
import random
from collections import Counter

import numpy as np
import sentencepiece
from scipy.stats import chisquare
from support.project import overlap, pair_file, short_pairs

from jaxmt.config.data import DataConfig, TokenizerConfig
from jaxmt.data.corpus import open_corpus
from jaxmt.data.prepared import prepare_training_set
from jaxmt.data.tokenizing.kinds import train_tokenizer
from jaxmt.data.tokenizing.sampling import SubwordSampler
from jaxmt.data.tokenizing.subwords import Subwords
from jaxmt.data.vocabulary import prepare_tokenizer
from jaxmt.tokens import EOS, PAD, UNK

PAIRS = short_pairs(700)


def trained_on(config):
    corpus = open_corpus(config)
    tokenizer = prepare_tokenizer(corpus, TokenizerConfig(vocab_size=500))
    data = prepare_training_set(corpus, tokenizer)
    ids = [
        [side[i].tolist() for side in (data.source, data.target)] for i in range(len(data.source))
    ]
    return corpus, ids, [tuple(map(tokenizer.decode, pair)) for pair in ids]


def test_back_translations_are_tagged_weighted_and_never_held_out(tmp_path):
    real, synthetic = (
        pair_file(tmp_path / "a", PAIRS[:200], weight=3),
        pair_file(tmp_path / "b", PAIRS[200:], tag="<bt>", weight=0.5),
    )
    corpus, _, pairs = trained_on(DataConfig(train=[real, synthetic]))
    counts, held_out = Counter(pairs), {*corpus.valid, *corpus.test}
    assert len(held_out) == 20 and held_out < set(PAIRS[:200])
    assert all(counts[pair] == 3 * (pair not in held_out) for pair in PAIRS[:200])
    tagged = [counts[f"<bt> {en}", fr] for en, fr in PAIRS[200:]]
    assert set(tagged) == {1} and sum(tagged) + 540 == len(pairs)
    assert (
        open_corpus(DataConfig(train=[{**real, "weight": 2}, synthetic])).sha256["train"]
        != corpus.sha256["train"]
    )


def test_a_tag_does_not_hide_a_test_sentence(tmp_path):
    tested = pair_file(tmp_path / "test", PAIRS[:9])
    config = DataConfig(
        train=pair_file(tmp_path / "a", PAIRS, tag="<bt>"), valid=tested, test=tested
    )
    assert overlap(open_corpus(config))["test"] == 9


def test_sampled_subwords_spell_the_same_pairs_within_the_limit_and_repeat(tmp_path, monkeypatch):
    keys = {
        "train": pair_file(tmp_path / "a", PAIRS),
        "valid": pair_file(tmp_path / "b", PAIRS[:9]),
        "max_length": 30,
    }
    (_, usual, pairs), (_, drawn, again) = (
        trained_on(DataConfig(**keys, **more))
        for more in ({}, {"subword_sampling": 0.3, "segmentations": 3})
    )
    assert again == pairs * 3 and max(len(side) for pair in drawn for side in pair) == 30
    assert (
        np.mean([a != b for a, b in zip(usual * 3, drawn, strict=True)]) > 0.8
        and drawn[:50] != drawn[len(usual) :][:50]
    )
    monkeypatch.setattr("jaxmt.data.cache._code_sha256", lambda: "other code")
    assert trained_on(DataConfig(**keys, subword_sampling=0.3, segmentations=3))[1] == drawn


def test_bpe_dropout_without_dropout_is_sentencepieces_bpe():
    tokenizer = train_tokenizer(TokenizerConfig(vocab_size=500), PAIRS, 700)
    sentences, sampler = (
        tokenizer.encode([fr + " 猫 zzz" for _, fr in PAIRS[:99]], "target"),
        SubwordSampler(tokenizer, 0),
    )
    assert [sampler.resegment(ids, random.Random(0)) for ids in sentences] == sentences


def test_unigram_samples_are_as_likely_as_sentencepieces_scores_say():
    tokenizer, rng = (
        train_tokenizer(TokenizerConfig(kind="unigram", vocab_size=400), PAIRS, 700),
        random.Random(0),
    )
    model, sampler = tokenizer.processor, SubwordSampler(tokenizer, 0.2)
    every = [tuple(pieces) for pieces in model.nbest_encode_as_pieces("chanteuses", 512)]
    weights = np.exp(
        [
            0.2 * sum(model.get_score(model.piece_to_id(piece)) for piece in pieces)
            for pieces in every
        ]
    )
    counts = Counter(tuple(sampler.sample("▁chanteuses", rng)) for _ in range(3000))
    assert len(counts) > 2 and counts.keys() <= set(every)
    assert (
        chisquare([counts[each] for each in every], 3000 * weights / weights.sum()).pvalue > 0.001
    )


def test_a_sentencepiece_model_with_its_own_special_ids():
    model = io.BytesIO()
    lines = [line for pair in PAIRS for line in pair]
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(lines), model_writer=model, vocab_size=120, minloglevel=2
    )
    tokenizer, theirs = (
        Subwords(model.getvalue()),
        sentencepiece.SentencePieceProcessor(model_proto=model.getvalue()),
    )
    ids, unknown = tokenizer.encode([lines[1], "猫"], "target")
    assert tokenizer.pieces(ids, "target") == [*theirs.encode(lines[1], out_type=str), "</s>"]
    assert tokenizer.decode(ids) == lines[1] and unknown[-2:] == [UNK, EOS] and PAD not in ids
    assert tokenizer.size == 121 and tokenizer.token_bytes(True).count(None) == 4  # with its <s>
