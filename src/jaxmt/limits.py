"""How large an input may be. Each limit lies above real use, and docs/limits.md lists them all."""

from jaxmt.errors import JaxmtError, brief

LINE_CHARACTERS = 1_000_000
TOKENS = {"source": 2048, "target": 4096}
YAML_BYTES = 1_000_000
YAML_VALUES = 100_000
NESTING = 32
SAMPLES = 1024
BATCH_SENTENCES = 65_536
VARIANTS = 256
SEEDS = 256
TRIALS = 64
PRUNING_PASSES = 100
WORKERS = 256
DEVICES = 4096
SEARCHED_FILES = 100_000
WHOLE_NUMBER = 2**32 - 1

_SIZES = (
    "width",
    "key_size",
    "value_size",
    "embedding_size",
    "attention_size",
    "maxout_size",
    "learned_positions",
)
SETTINGS: dict[str, int] = {
    "tokenizer.vocab_size": 1_000_000,
    **dict.fromkeys(("model.layers", "model.decoder_layers"), 256),
    "model.heads": 1024,
    **{f"model.{size}": 65_536 for size in _SIZES},
    "model.feed_forward": 262_144,
    "train.steps": 1_000_000_000,
    "train.batch_tokens": 16_777_216,
    "train.batch_sentences": BATCH_SENTENCES,
    "train.accumulation": 4096,
    "decode.beam": 1024,
    "decode.length_penalty": 10,
    "decode.coverage_penalty": 10,
    "decode.max_extra_length": 4096,
    "decode.max_length_ratio": 16,
}


def require_within(limit: int, value: float, what: str) -> None:
    if value > limit:
        raise JaxmtError(
            f"{what} is {brief(value)}, and the limit is {limit:,}. Use a smaller value."
        )
