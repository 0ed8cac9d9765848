"""The options that act on a whole run."""

import shutil

import jax
import numpy as np
import pytest
from support.project import lines_of, outcome, write_lines

import jaxmt
from jaxmt import JaxmtError
from jaxmt.data.corpus import open_corpus
from jaxmt.lifecycle.updates import seeded_params, training_model
from jaxmt.lifecycle.warm_start import initial_params, start_of


def test_a_moving_average_frozen_weights_muon_and_sampled_subwords_keep_promise_1(files, tmp_path):
    train = {
        "steps": 8,
        "checkpoint_every": 4,
        "log_every": 1,
        "moving_average": 0.7,
        "weight_decay": 0.1,
    }
    train |= {"freeze": ["encoder_*", "decoder_0/feed_forward"], "optimizer": "muon"}
    settings, seen = {"train": train, "data": {"subword_sampling": 0.1, "segmentations": 2}}, []
    watch = [lambda event: seen.append(jax.tree.map(np.array, event.params))]
    run = jaxmt.train(files / "transformer.yaml", tmp_path, settings, callbacks=watch)

    shares = 0.7 ** np.arange(8)[::-1]
    expected = np.average(
        [params["embeddings"]["target"] for params in seen], axis=0, weights=shares
    )
    np.testing.assert_allclose(run.params(8)["embeddings"]["target"], expected, atol=1e-6)
    scores = jaxmt.evaluate(run, files / "valid.en", files / "valid.fr", weights=8, beam=1)
    assert scores["perplexity"] == pytest.approx(run.metrics()[-1]["valid_perplexity"], rel=1e-5)

    first = seeded_params(training_model(run.config, 700), 1)
    moved = jax.tree.map(lambda a, b: bool((a != b).any()), first, seen[-1])
    assert not any(jax.tree.leaves([moved["encoder_0"], moved["decoder_0"].pop("feed_forward")]))
    assert moved["embeddings"]["target"] and moved["decoder_0"]["self_attention"]["query"]["kernel"]

    undisturbed = outcome(tmp_path)
    for part in "checkpoints/8", "test":
        shutil.rmtree(tmp_path / part)
    assert (
        outcome(jaxmt.train(files / "transformer.yaml", tmp_path, settings).folder) == undisturbed
    )


def start(config, settings):
    loaded = jaxmt.load_config(config, settings)
    return loaded, start_of(loaded, open_corpus(loaded.data))


def test_a_new_vocabulary_keeps_the_rows_of_shared_pieces(files, trained, tmp_path, kind):
    parent = jaxmt.Run(trained(kind))
    other = write_lines(
        tmp_path / "fr", [line.replace("ou", "ø") for line in lines_of(files / "train.fr")]
    )
    settings = {
        "train.init_from": str(parent.folder),
        "tokenizer.vocab_size": 600,
        "data.train.target": str(other),
    }
    with pytest.raises(JaxmtError, match=r"or set train\.new_vocabulary"):
        start(files / f"{kind}.yaml", settings)
    config, begun = start(files / f"{kind}.yaml", {**settings, "train.new_vocabulary": True})
    ours, theirs = initial_params(config, begun), parent.params()
    old, new = parent.tokenizer.vocabulary("target"), begun.tokenizer.vocabulary("target")
    tables = [(ours["embeddings"][name], table) for name, table in theirs["embeddings"].items()]
    for table, parents in tables + (
        [(ours["output_bias"], theirs["output_bias"])] if kind == "recurrent" else []
    ):
        assert len(table) == 600 and all(
            (table[i] == parents[old.index(x)]).all() for i, x in enumerate(new) if x in old
        )
    assert (
        "ø" in set(new) - set(old)
        and sum(old.index(x) != i for i, x in enumerate(new) if x in old) > 100
    )
    layer = "encoder_0" if kind == "transformer" else "encoder"
    assert jax.tree.all(jax.tree.map(np.array_equal, ours[layer], theirs[layer]))


def test_a_tokenizer_is_pinned_from_a_run_or_a_file(files, trained, tmp_path):
    settings = {"data.train": {"source": str(files / "test.en"), "target": str(files / "test.fr")}}
    for pinned in trained(), trained() / "tokenizer.model":
        _, begun = start(files / "transformer.yaml", {**settings, "tokenizer.pinned": str(pinned)})
        assert begun.tokenizer.data == jaxmt.Run(trained()).tokenizer.data
    with pytest.raises(JaxmtError, match="neither a run nor"):
        start(files / "transformer.yaml", {"tokenizer.pinned": str(files / "test.en")})
