"""A user's own parts, in plain Flax and Optax."""

import json
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from support import layouts
from support.architectures import recurrent, transformer, with_weights
from support.project import outcome

import jaxmt
from jaxmt import JaxmtError
from jaxmt.assembly.model_checks import require_promises
from jaxmt.assembly.models import build_model
from jaxmt.config import registry
from jaxmt.config.choice import Choice
from jaxmt.config.plugins import import_plugins
from jaxmt.data.corpus import open_corpus
from jaxmt.lifecycle.preflight import prepare
from jaxmt.models import DecoderLayer, EncoderLayer, Score, Transformer
from jaxmt.training.losses import objective

EXAMPLES = Path(__file__).parents[2] / "examples"
pytestmark = pytest.mark.usefixtures("custom_parts")


def test_the_examples_are_short():
    assert max(len(path.read_text().splitlines()) for path in EXAMPLES.glob("*.py")) < 40


def test_the_example_of_a_block_an_optimizer_and_a_callback(files, tmp_path, monkeypatch):
    monkeypatch.setattr("sys.argv", ["", str(files / "transformer.yaml"), str(tmp_path)])
    run = runpy.run_path(str(EXAMPLES / "own_block_and_optimizer.py"), run_name="__main__")["run"]
    rows = [row for row in run.metrics() if "loss" in row]
    assert [row["seen_at"] for row in rows] == [*range(7, 120, 7), 120] and rows[-1][
        "loss"
    ] < 0.8 * rows[0]["loss"]
    assert rows[-1]["weight_norm"] == pytest.approx(optax.tree.norm(run.params(120)))
    assert set(run.params()["encoder_0"]["feed_forward"]) == {"Dense_0", "Dense_1"}


@pytest.mark.slow
def test_the_example_of_a_layer(files, tmp_path):
    command = [
        sys.executable,
        EXAMPLES / "parallel_layer.py",
        files / "transformer.yaml",
        tmp_path / "out",
    ]
    assert [row[:7] for row in subprocess.check_output(command, text=True).splitlines()] == [
        "in turn",
        "side by",
    ]
    (run,) = tmp_path.glob("out/runs/side-*/seed-1")
    assert "residual_1" not in jaxmt.Run(run).params()["decoder_0"]


def register_one_of_each():  # noqa: C901
    @jaxmt.register_feed_forward("noisy")
    class Noisy(nn.Module):
        width: int
        shape: dict

        @nn.compact
        def __call__(self, x):
            for size in self.shape["sizes"]:
                x = nn.Dropout(0.1)(nn.relu(nn.Dense(size)(x)))
            return nn.Dropout(0.1)(nn.Dense(self.width)(x))

    @jaxmt.register_norm("tanh")
    class Tanh(nn.Module):
        def __call__(self, x):
            return jnp.tanh(x)

    @jaxmt.register_attention("near")
    class Near(nn.Module):
        heads: int

        @nn.compact
        def __call__(self, queries, keys, query_positions, key_positions):
            pull = self.param("pull", nn.initializers.ones, (self.heads, 1, 1))
            return queries @ keys.mT / 4 - pull * jnp.abs(key_positions - query_positions) / 4

    @jaxmt.register_position_bias("previous")
    class Previous(nn.Module):
        def __call__(self, query_positions, key_positions):
            return 1.0 * (key_positions == query_positions - 1)

    @jaxmt.register_encoder_layer("twice")
    class Twice(EncoderLayer):
        def __call__(self, x, within):
            return super().__call__(super().__call__(x, within), within)

    @jaxmt.register_decoder_layer("scaled")
    class Scaled(DecoderLayer):
        def __call__(self, x, *context):
            return 0.9 * super().__call__(x, *context)

    @jaxmt.register_tokenizer("pairs")
    class Pairs:
        def split(self, line):
            return [line[i : i + 4] for i in range(0, len(line), 4)]

        def join(self, tokens):
            return "".join(tokens)

    @jaxmt.register_optimizer("rms")
    def rms(learning_rate, decay):
        return optax.rmsprop(learning_rate, decay)

    @jaxmt.register_schedule("halving")
    def halving(learning_rate, every=4):
        return lambda count: learning_rate if count < every else learning_rate / 2

    @jaxmt.register_loss("focal")
    def focal(logits, targets, gamma):
        loss = optax.softmax_cross_entropy_with_integer_labels(logits, targets)
        return (1 - jnp.exp(-loss)) ** gamma * loss

    return {
        "feed_forward_block": {"name": "noisy", "shape": {"sizes": [12, 10]}},
        **{"normalization": "tanh", "scoring": "near", "position_bias": "previous"},
        **{"encoder_block": "twice", "decoder_block": "scaled"},
    }


def test_a_run_with_one_part_of_each_kind_resumes_and_verifies(files, tmp_path):
    train = {
        "optimizer": {"name": "rms", "decay": 0.8},
        "schedule": "halving",
        "loss": {"name": "focal", "gamma": 2},
    }
    train |= {
        "steps": 10,
        "checkpoint_every": 5,
        "validate_every": 10,
        "log_every": 2,
        "learning_rate": None,
    }
    settings = {
        "model": register_one_of_each(),
        "train": train,
        "tokenizer.kind": "pairs",
        "data.test": [],
    }
    run = jaxmt.train(files / "transformer.yaml", tmp_path, settings)
    expected, rate = run.info()["params_sha256"], 0.03 / 32**0.5  # the baseline's default
    assert [row["learning_rate"] for row in run.metrics()[:4]] == pytest.approx(
        [rate, rate, rate / 2, rate / 2]
    )
    assert run.info()["in_force"]["learning_rate"] == pytest.approx(rate)
    assert max(map(len, run.tokenizer.vocabulary("target")[3:])) == 4
    assert run.params()["encoder_0"]["feed_forward"]["Dense_1"]["kernel"].shape == (12, 10)
    shutil.rmtree(tmp_path / "checkpoints/10")
    assert (
        jaxmt.train(files / "transformer.yaml", tmp_path, settings).info()["params_sha256"]
        == expected
    )
    assert jaxmt.verify(run, full=True).problems == []


def test_stock_dropout_keeps_promise_2():
    model, params = with_weights(transformer(**register_one_of_each(), dropout=0))
    whole, in_two = (layouts.loss_and_gradient(model, params, parts) for parts in (1, 2))
    np.testing.assert_allclose(in_two[1], whole[1], atol=1e-5)
    assert layouts.loss_and_gradient(model, params, step=2)[0] != whole[0]


def summed_objective(model, params, source, target):
    loss = layouts.settings().loss
    return jax.jit(
        lambda p: objective(model, loss, jax.random.key(0), p, source, target, np.arange(1))
    )(params)


def test_sown_losses_count_once_for_each_token_of_their_own_side():
    @jaxmt.register_feed_forward("taxed")
    class Taxed(nn.Module):
        tax: float

        def __call__(self, x):
            self.sow("losses", "tax", jnp.full(x.shape[:-1], self.tax))
            return x

    @jaxmt.register_attention("taxed")
    class TaxedScore(Score):
        tax: float = 0.0

        def __call__(self, queries, keys):
            self.sow("losses", "tax", jnp.full(queries.shape[:-1], self.tax))
            return queries @ keys.mT

    ids = np.array([[3, 2, 0, 0, 0, 0]]), np.array([[3, 4, 5, 6, 2, 0]])
    for config, taxed_tokens in (
        (lambda part: transformer(feed_forward_block=part, layers=3, decoder_layers=1), 3 * 2 + 5),
        (lambda part: recurrent(attention=part, bidirectional=False), 5),
    ):
        free, taxed = (
            summed_objective(*with_weights(config({"name": "taxed", "tax": x})), *ids)
            for x in (0.0, 10.0)
        )
        assert taxed - free == pytest.approx(10 * taxed_tokens, abs=1e-3)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (
            lambda self, x: (self.sow("losses", "mean", x.mean()), x)[1],
            "feed_forward/mean/0 has the shape .* each token",
        ),
        (lambda self, x: nn.BatchNorm(False)(x), "keeps state in the collection 'batch_stats'"),
        (lambda self, x: x + x.mean(axis=1, keepdims=True), "when it is padded"),
        (
            lambda self, x: x + nn.Conv(32, 2, padding="CAUSAL")(x),
            "shares a row with another.*packs = False",
        ),
    ],
    ids=["one number", "batch norm", "sees padding", "sees its neighbour"],
)
def test_a_part_that_would_give_wrong_results_is_refused_before_a_run_exists(
    files, tmp_path, body, message
):
    jaxmt.register_feed_forward("wrong")(
        type("Wrong", (nn.Module,), {"__call__": nn.compact(body)})
    )
    with pytest.raises(JaxmtError, match=message):
        jaxmt.train(
            files / "transformer.yaml", tmp_path / "run", ["model.feed_forward_block=wrong"]
        )
    assert not (tmp_path / "run").exists()


def test_a_decoder_that_remembers_outside_its_attention_is_refused():
    @jaxmt.register_feed_forward("shifted")
    class Shifted(nn.Module):
        packs = False

        def __call__(self, x):
            return jnp.pad(x, ((0, 0), (1, 0), (0, 0)))[:, :-1]

    with pytest.raises(JaxmtError, match="token by token"):
        require_promises(build_model(transformer(feed_forward_block="shifted"), 13))


def test_a_users_model_gets_the_baselines_learning_rate_or_is_asked_for_one(files, tmp_path):
    def prepared(options):
        model = {"kind": "custom", "name": "mine", "options": options}
        config = jaxmt.load_config(
            files / "transformer.yaml", {"model": model, "train.learning_rate": None}
        )
        return prepare(config, open_corpus(config.data))

    jaxmt.register_model("mine")(type("Mine", (Transformer,), {}))
    assert prepared({"width": 16, "layers": 1}).width == 16

    @jaxmt.register_model("mine")
    class Widthless(jaxmt.models.Seq2Seq):
        @nn.compact
        def __call__(self, source, target):
            return nn.Embed(self.vocab_size, 4)(target)

    with pytest.raises(JaxmtError, match=r"no `width` field\. Set train\.learning_rate"):
        prepared({})


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("model.feed_forward_block=swglu", "Unknown feed_forward 'swglu'. Did you mean 'swiglu'"),
        (
            "model.position_bias={name: t5, bucket: 8}",
            "'t5' has no option 'bucket'. Did you mean 'buckets'",
        ),
        ("train.optimizer={momentum: 0.9}", "give a part's name"),
        ("train.optimizer=needy", "needy can't be made: missing a required argument: 'decay'"),
        ("train.freeze=encodr_0", "names no weights. Did you mean 'encoder_0'"),
        ("train.freeze='*'", "leaves nothing to train"),
    ],
)
def test_a_wrong_name_or_option_is_named(files, tmp_path, setting, message):
    @jaxmt.register_optimizer("needy")
    def needy(learning_rate, decay):
        return optax.rmsprop(learning_rate, decay)

    with pytest.raises(JaxmtError, match=message):
        jaxmt.train(files / "transformer.yaml", tmp_path / "run", [setting])
    assert not (tmp_path / "run").exists()


def test_jaxmts_own_names_are_taken():
    for register, name in (jaxmt.register_optimizer, "adam"), (jaxmt.register_attention, "none"):
        with pytest.raises(JaxmtError, match="Choose another name"):
            register(name)


def test_callbacks_change_nothing_and_may_not_overwrite_a_metric(files, trained, tmp_path):
    def watch(event):
        return {"row": event.params["embeddings"]["target"][0, :2], "odd": jnp.nan}

    ours, theirs = (
        outcome(jaxmt.train(files / "transformer.yaml", tmp_path / "a", callbacks=[watch]).folder),
        outcome(trained()),
    )
    assert (ours["steps"], ours["info"]) == (theirs["steps"], theirs["info"])
    row = json.loads((tmp_path / "a/metrics.jsonl").read_text().splitlines()[0])
    assert len(row["row"]) == 2 and row["odd"] is None
    with pytest.raises(JaxmtError, match="'loss', whose name is taken"):
        jaxmt.train(files / "transformer.yaml", tmp_path / "b", callbacks=lambda event: {"loss": 0})
    assert jaxmt.info(tmp_path / "b")["step"] == 7  # saved first


def test_an_installed_package_registers_its_parts_through_an_entry_point(tmp_path, monkeypatch):
    (tmp_path / "their_parts.py").write_text(
        "import jaxmt, optax\njaxmt.register_optimizer('theirs')(optax.sgd)\n"
    )
    (tmp_path / "their_parts-1.dist-info").mkdir()
    (tmp_path / "their_parts-1.dist-info/METADATA").write_text("Name: their-parts\nVersion: 1\n")
    (tmp_path / "their_parts-1.dist-info/entry_points.txt").write_text(
        "[jaxmt.plugins]\nparts = their_parts\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    import_plugins.cache_clear()
    assert registry.OPTIMIZER.find(Choice("theirs")).make is optax.sgd


def test_a_plug_in_finds_the_helper_beside_it(tmp_path, monkeypatch):
    (tmp_path / "their_helper.py").write_text("from optax import sgd\n")
    (tmp_path / "parts.py").write_text(
        "import jaxmt, their_helper\njaxmt.register_optimizer('a')(their_helper.sgd)\n"
    )
    monkeypatch.setenv("JAXMT_PLUGINS", str(tmp_path / "parts.py"))
    monkeypatch.setattr("sys.path", [*sys.path])
    import_plugins.cache_clear()
    assert registry.OPTIMIZER.find(Choice("a")).make is optax.sgd
