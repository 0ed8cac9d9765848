"""Decorators that give a user's part a name for configs. docs/extending.md describes each kind."""

# Importing these two enters the built-in parts, whose names a user may not take.
from jaxmt.assembly import built_in, training  # noqa: F401
from jaxmt.config import registry
from jaxmt.data import filters  # noqa: F401

register_attention = registry.ATTENTION.register
register_attention_weights = registry.ATTENTION_WEIGHTS.register
register_attention_block = registry.ATTENTION_BLOCK.register
register_cell = registry.CELL.register
register_position_bias = registry.POSITION_BIAS.register
register_feed_forward = registry.FEED_FORWARD.register
register_norm = registry.NORM.register
register_encoder_layer = registry.ENCODER_LAYER.register
register_decoder_layer = registry.DECODER_LAYER.register
register_model = registry.MODEL.register
register_tokenizer = registry.TOKENIZER.register
register_optimizer = registry.OPTIMIZER.register
register_schedule = registry.SCHEDULE.register
register_loss = registry.LOSS.register
register_filter = registry.FILTER.register
