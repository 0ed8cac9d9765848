"""Small projects drawn from all of jaxmt's options. A draw's number decides everything in it."""

import random
from dataclasses import dataclass

import flax.linen as nn
import optax

import jaxmt
from jaxmt.models import MultiHeadAttention, RNNsearch, Transformer
from support.project import pair_file, short_pairs

PAIRS = short_pairs(330)
STEPS = 6


class Squared(nn.Module):
    width: int

    @nn.compact
    def __call__(self, x):
        return nn.Dense(self.width)(nn.relu(nn.Dense(self.width)(x)) ** 2)


class Gated(MultiHeadAttention):
    def __call__(self, x, *args, **kwargs):
        return super().__call__(x, *args, **kwargs) * nn.sigmoid(x)


class Letters:
    def split(self, line):
        return list(line)

    def join(self, tokens):
        return "".join(tokens)


class MyTransformer(Transformer):
    pass


class MyRNN(RNNsearch):
    pass


def momentum(learning_rate):
    return optax.sgd(learning_rate, momentum=0.5)


def without_dogs(pairs):
    return (pair for pair in pairs if "dog" not in pair.source)


def length_error(hypotheses, references, sources):
    return [abs(len(h) - len(r)) for h, r in zip(hypotheses, references, strict=True)]


def register_parts():
    jaxmt.register_filter("without-dogs")(without_dogs)
    jaxmt.register_metric("length_error", higher_is_better=False)(length_error)
    jaxmt.register_feed_forward("squared")(Squared)
    jaxmt.register_attention_block("gated")(Gated)
    jaxmt.register_cell("mgu")(nn.MGUCell)
    jaxmt.register_tokenizer("letters")(Letters)
    jaxmt.register_model("my-transformer")(MyTransformer)
    jaxmt.register_model("my-rnn")(MyRNN)
    jaxmt.register_optimizer("momentum")(momentum)


@dataclass
class Draw:
    config: dict
    tag: str
    """What has to stand before an English sentence."""
    parent: str | None
    """The first weights come from a `run` or an `import`, perhaps with a `new vocabulary`."""
    devices: int
    on_resume: dict
    """Settings that change when the run is resumed."""
    budget: str | None
    """The key that is to stand in place of `train.steps`: `epochs` or `flops`."""


def draw(number, folder):
    rng = random.Random(number)
    data, tag = _data(rng, folder)
    tokenizer = _tokenizer(rng, data)
    model = _model(rng, tokenizer["kind"] == "words")
    decode = {"beam": rng.choice([1, 2]), "max_extra_length": 4, "max_length_ratio": 1}
    decode["split_sentences"] = rng.choice(["auto", "auto", "always", "never"])
    config = {
        "seed": number,
        "data": data,
        "tokenizer": tokenizer,
        "model": model,
        "decode": decode,
    }
    config["train"] = _train(rng, model)
    _vary_attention(random.Random(f"attention {number}"), model, decode)
    has_languages = _add_languages(random.Random(f"languages {number}"), data, folder)
    if has_languages:
        tag = "<2fr> "
    _add_filters(random.Random(f"filters {number}"), data, folder)
    _vary_tokenizer(random.Random(f"tokenizer {number}"), config)
    _vary_start(random.Random(f"start {number}"), config, has_languages)
    _vary_metrics(random.Random(f"metrics {number}"), config["train"], decode)
    budget = random.Random(f"budget {number}").choice([None, None, "epochs", "flops"])
    parent = rng.choice([None, None, None, "run", "import", "import, new vocabulary"])
    on_resume = rng.choice([{}, {}, {"train.log_every": 3}, {"train.keep": "all"}])
    return Draw(config, tag, parent, rng.choice([1, 1, 2, 3]), on_resume, budget)


def _data(rng, folder):
    train, extra = PAIRS[30:230], PAIRS[230:]
    layout = rng.choice(
        ["one", "back-translated", "both ways", "both ways, all tagged", "two source languages"]
    )
    tag = "<2fr>" if layout == "both ways, all tagged" else None
    sources = [pair_file(folder / "train", train, tag=tag, weight=rng.choice([1, 1, 2, 0.5]))]
    weight = rng.choice([1, 0.1, 1.5])
    if layout == "back-translated":
        sources.append(pair_file(folder / "extra", extra + train[:20], tag="<bt>", weight=weight))
    if layout.startswith("both ways"):
        sources.append(
            pair_file(folder / "extra", [pair[::-1] for pair in train], tag="<2en>", weight=weight)
        )
    if layout == "two source languages":
        other = [(source.replace("e", "ee"), target) for source, target in train]
        sources.append(pair_file(folder / "extra", other, weight=weight))
    data = {"train": sources}
    # A paragraph, a blank line, and a pair that training has too.
    paragraph = tuple(" ".join(side) for side in zip(*PAIRS[26:28], strict=True))
    test = pair_file(folder / "test", [*PAIRS[5:26], paragraph, ("", "Rien."), train[0]], tag=tag)
    given = rng.choice(["none", "test", "both"])
    if given != "none":
        data["test"] = test
    if given == "both":
        data["valid"] = pair_file(folder / "valid", PAIRS[:5], tag=tag)
    else:
        data["held_out"] = rng.choice([4, 8])
    if rng.random() < 0.2:
        data["tests"] = {"more": pair_file(folder / "more", [*PAIRS[28:30], train[1]], tag=tag)}
    if rng.random() < 0.25:
        data["max_pairs"] = 150
    return data, f"{tag} " if tag else ""


def _add_languages(rng, data, folder):
    """Perhaps names the languages, and adds a direction. Returns whether there is a new target."""
    layout = rng.choice(["unnamed", "unnamed", "named", "second target", "both directions"])
    has_language_tags = any(source.get("tag") == "<2en>" for source in data["train"])
    if layout == "unnamed" or has_language_tags:
        return False
    given_sets = [split for split in ("valid", "test") if split in data]
    for split in given_sets:
        data[split] = [data[split]]
    for source in data.get("tests", {}).values():
        source["languages"] = ["en", "fr"]
    for split in "train", *given_sets:
        for source in data[split]:
            source["languages"] = ["en", "fr"]
    if layout == "named":
        return False

    if layout == "both directions":
        for split in "train", *given_sets:
            data[split][0]["both_directions"] = True
    else:
        parts = {"train": PAIRS[30:110], "valid": PAIRS[:3], "test": PAIRS[5:9]}
        for split in "train", *given_sets:
            pairs = [(source, target.replace("e", "o")) for source, target in parts[split]]
            data[split].append(pair_file(folder / f"{split}-oc", pairs, languages=["en", "oc"]))
    data["temperature"] = rng.choice([1, 5])
    return True


def _add_filters(rng, data, folder):
    filters = rng.choice(
        [[], [], ["duplicates", "copies", {"name": "length_ratio", "most": 2}], ["without-dogs"]]
    )
    if not filters:
        return
    data["filters"] = filters
    first = data["train"][0]
    noise = [*PAIRS[30:40], ("Paris", "Paris"), (PAIRS[40][0], "Non.")]
    data["train"].append(first | pair_file(folder / "noise", noise))


def _vary_tokenizer(rng, config):
    if config["tokenizer"]["kind"] in ("letters", "unigram") and rng.random() < 0.5:
        config["tokenizer"] = {"kind": "characters", "vocab_size": 120}
        config["data"].pop("subword_sampling", None)
        config["data"].pop("segmentations", None)


def _vary_start(rng, config, has_languages):
    """Perhaps forces the target language as the first token, as NLLB does."""
    has_subwords = config["tokenizer"]["kind"] in ("bpe", "unigram")
    if has_languages and has_subwords and "decoder_start" in config["model"] and rng.random() < 0.5:
        config["model"] |= {"decoder_start": "language", "positions": "fairseq-sinusoidal"}
        config["train"].pop("row_length", None)


def _vary_metrics(rng, train, decode):
    """The journey compares BLEU with sacreBLEU's, so that stays among the metrics."""
    metric = rng.choice([None, None, "chrf++", "ter", "exact_match", "length_error"])
    if metric is None:
        return
    decode["metrics"] = ["bleu", metric]
    train.setdefault("select_by", metric)


def _tokenizer(rng, data):
    kind = rng.choice(["bpe", "bpe", "unigram", "words", "moses", "letters"])
    if kind in ("bpe", "unigram"):
        if rng.random() < 0.3:
            data |= {"subword_sampling": 0.2, "segmentations": 2}
        return {"kind": kind, "vocab_size": 380}
    if kind == "moses":
        return {"kind": "words", "vocab_size": 120, "moses": {"source": "en", "target": "fr"}}
    return {"kind": kind, "vocab_size": 120}


def _model(rng, has_two_vocabularies):
    kind = rng.choice(["transformer", "transformer", "recurrent", "custom"])
    tying = rng.choice(["target", "none"] if has_two_vocabularies else ["all", "target", "none"])
    if kind == "custom":
        name = rng.choice(["my-transformer", "my-rnn"])
        sizes = {"layers": 1, "heads": 2} if name == "my-transformer" else {"embedding_size": 8}
        return {
            "kind": "custom",
            "name": name,
            "options": {"width": 8, "tie_embeddings": "none", **sizes},
        }
    shared = {"kind": kind, "width": 8, "dropout": rng.choice([0, 0.1]), "tie_embeddings": tying}
    if kind == "recurrent":
        return shared | {
            "cell": rng.choice(["gru", "lstm"]),
            "attention": rng.choice(["additive", "general", "local-p", "none"]),
            "attend": rng.choice(["before", "after"]),
            "reverse_source": rng.random() < 0.3,
        }
    return shared | {
        "layers": rng.choice([1, 2]),
        "heads": 2,
        "norm": rng.choice(["pre", "post"]),
        "positions": rng.choice(["sinusoidal", "rotary", "learned", "none"]),
        "position_bias": rng.choice(["none", "none", "t5", "alibi"]),
        "feed_forward_block": rng.choice(["relu", "swiglu", "squared"]),
        "decoder_start": rng.choice(["end", "end", "padding", "unknown"]),
    }


def _vary_attention(rng, model, decode):
    attention = model.get("attention")
    if model["kind"] == "recurrent":
        model["cell"] = rng.choice([model["cell"], "mgu"])
    if attention == "none":
        return
    decode["coverage_penalty"] = rng.choice([0, 0.2])
    if model["kind"] == "custom":
        return
    model["attention_weights"] = rng.choice(["softmax", "sparsemax", "entmax15"])
    if model["kind"] == "recurrent":
        model["coverage"] = attention != "local-p" and rng.random() < 0.5
        if rng.random() < 0.4:
            model |= {"layers": 2, "bidirectional": "bottom", "attend": "bottom"}
            model["reverse_source"] = False
        return
    model["kv_heads"] = rng.choice([None, 1])
    model["qk_norm"] = rng.random() < 0.3
    model["attention_block"] = rng.choice(["standard", "gated"])
    if rng.random() < 0.4:
        model["kind"] = "decoder_only"
        del model["decoder_start"]


def _train(rng, model):
    train = {
        "steps": STEPS,
        "batch_tokens": 256,
        "checkpoint_every": 2,
        "validate_every": 4,
        "log_every": 1,
    }
    train |= {"precision": "float32", "learning_rate": 0.01, "accumulation": rng.choice([1, 1, 2])}
    train["optimizer"] = rng.choice(
        ["adam", "adam", "muon", "momentum", {"name": "adadelta", "rho": 0.9}]
    )
    train |= rng.choice(
        [{}, {}, {"moving_average": 0.5}, {"average_last": 2}, {"select_by": "loss"}]
    )
    if model.get("dropout") and rng.random() < 0.2:
        train["loss"] = "r_drop"
    if model["kind"] == "transformer" and rng.random() < 0.3:
        train["row_length"] = 24
    return train
