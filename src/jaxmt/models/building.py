"""From a config to a model."""

from typing import Any

from jaxmt.config.model import ModelConfig, RecurrentConfig, TransformerConfig
from jaxmt.errors import JaxmtError
from jaxmt.models.base import Seq2Seq
from jaxmt.models.numerics import FLOAT32, Numerics
from jaxmt.models.recurrent import Recurrent, score_name
from jaxmt.models.registry import find_model, find_score
from jaxmt.models.transformer import Transformer


def build_model(config: ModelConfig, vocab_size: int, numerics: Numerics = FLOAT32) -> Seq2Seq:
    if isinstance(config, TransformerConfig):
        find_score(config.scoring)
        return Transformer(config, vocab_size=vocab_size, numerics=numerics)
    if isinstance(config, RecurrentConfig):
        if config.attention != "none":
            find_score(score_name(config))
        return Recurrent(config, vocab_size=vocab_size, numerics=numerics)
    options: dict[str, Any] = config.options
    try:
        return find_model(config.name)(vocab_size=vocab_size, numerics=numerics, **options)
    except TypeError as error:
        raise JaxmtError(f"model.options do not fit the model '{config.name}': {error}.") from None
