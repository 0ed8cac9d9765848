"""Limits on the size of inputs. Each lies above real use, and docs/limits.md lists them all."""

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
MINUTES = 100_000
WHOLE_NUMBER = 2**32 - 1

SETTINGS: dict[str, int] = {
    "tokenizer.vocab_size": 1_000_000,
    "model.layers": 256,
    "model.decoder_layers": 256,
    "model.heads": 1024,
    "model.width": 65_536,
    "model.key_size": 65_536,
    "model.value_size": 65_536,
    "model.embedding_size": 65_536,
    "model.attention_size": 65_536,
    "model.maxout_size": 65_536,
    "model.learned_positions": 65_536,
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
"""Maps config keys to their largest values. `WHOLE_NUMBER` limits all other integers."""


def require_within(limit: int, value: float, what: str) -> None:
    """Raise a JaxmtError that names `what` and the limit, if `value` is above it."""
    if value > limit:
        raise JaxmtError(
            f"{what} is {brief(value)}, and the limit is {limit:,}. Use a smaller value."
        )
