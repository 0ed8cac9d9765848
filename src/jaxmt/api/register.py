"""Decorators that give a part of your own a name for configs to use. docs/extending.md describes each kind."""

from jaxmt.assembly import models  # noqa: F401 (these two register jaxmt's own parts, whose names are taken)
from jaxmt.config import registry
from jaxmt.training import recipe  # noqa: F401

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
