"""jaxmt: train, compare and explain attention-based translation models in JAX."""

import ast
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

# Editors and type checkers see these imports. At run time each is made on first use, so `--help` doesn't wait for JAX.
if TYPE_CHECKING:
    from jaxmt.api.align import align as align
    from jaxmt.api.bench import bench as bench
    from jaxmt.api.compare import compare as compare
    from jaxmt.api.config import load_config as load_config
    from jaxmt.api.export import export as export
    from jaxmt.api.heads import heads as heads
    from jaxmt.api.importing import import_model as import_model
    from jaxmt.api.init import init as init
    from jaxmt.api.inspect import inspect as inspect
    from jaxmt.api.plan import plan as plan
    from jaxmt.api.records import records as records
    from jaxmt.api.register import register_attention as register_attention
    from jaxmt.api.register import register_decoder_layer as register_decoder_layer
    from jaxmt.api.register import register_encoder_layer as register_encoder_layer
    from jaxmt.api.register import register_feed_forward as register_feed_forward
    from jaxmt.api.register import register_loss as register_loss
    from jaxmt.api.register import register_model as register_model
    from jaxmt.api.register import register_norm as register_norm
    from jaxmt.api.register import register_optimizer as register_optimizer
    from jaxmt.api.register import register_position_bias as register_position_bias
    from jaxmt.api.register import register_schedule as register_schedule
    from jaxmt.api.register import register_tokenizer as register_tokenizer
    from jaxmt.api.study import plan_study as plan_study
    from jaxmt.api.study import report as report
    from jaxmt.api.study import study as study
    from jaxmt.api.study import study_job as study_job
    from jaxmt.api.train import train as train
    from jaxmt.api.translate import evaluate as evaluate
    from jaxmt.api.translate import info as info
    from jaxmt.api.translate import score as score
    from jaxmt.api.translate import translate as translate
    from jaxmt.api.verify import verify as verify
    from jaxmt.config import Config as Config
    from jaxmt.errors import JaxmtError as JaxmtError
    from jaxmt.inference.translator import Translator as Translator
    from jaxmt.lifecycle.callbacks import Event as Event
    from jaxmt.runs.run import Run as Run
    from jaxmt.system.hosts import connect as connect
    from jaxmt.system.runtime import keep_freed_memory as keep_freed_memory
else:
    _imports = (
        node
        for node in ast.walk(ast.parse(Path(__file__).read_bytes()))
        if isinstance(node, ast.ImportFrom)
    )
    _HOMES = {name.asname: node.module for node in _imports for name in node.names if name.asname}
    __all__ = sorted(_HOMES)

    def __getattr__(name):
        if name not in _HOMES:
            raise AttributeError(f"module 'jaxmt' has no attribute '{name}'")
        return getattr(import_module(_HOMES[name]), name)

    def __dir__():
        return __all__
