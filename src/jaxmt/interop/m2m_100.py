"""Importing M2M-100 (Fan et al. 2021) and NLLB (NLLB Team 2022) as jaxmt's Transformer."""

from pathlib import Path

from jaxmt.interop import bart_layout, weight_mapping
from jaxmt.interop.checkpoint_import import (
    ImportedModel,
    Settings,
    convert_setting,
    imported_config,
)
from jaxmt.interop.m2m_100_vocabulary import TOKENIZER_FILES, read_vocabulary
from jaxmt.interop.model_files import read_json
from jaxmt.interop.vocabularies import Vocabularies
from jaxmt.interop.weight_files import read_tensors

_FINAL_NORMS = {
    "encoder_norm": "model.encoder.layer_norm",
    "decoder_norm": "model.decoder.layer_norm",
}
_POSITION_TABLES = (
    "model.encoder.embed_positions.weights",
    "model.decoder.embed_positions.weights",
)
"""Some checkpoints store their sinusoids, which transformers and jaxmt both compute."""


class M2M100Config(bart_layout.BartConfig):
    """Holds the keys of config.json that matter here, with the defaults of transformers."""

    activation_function: str = "relu"
    attention_dropout: float = 0.1
    scale_embedding: bool = True
    pad_token_id: int = 1
    eos_token_id: int = 2
    decoder_start_token_id: int = 2


def model_settings(m2m: M2M100Config) -> Settings:
    """Return the `model` section of a config, without the keys that depend on other files."""
    # fairseq counts positions from the id after padding's.
    positions = convert_setting("pad_token_id", m2m.pad_token_id, {1: "fairseq-sinusoidal"})
    starts = {m2m.eos_token_id: "language"}
    return {
        **bart_layout.model_settings(m2m),
        "norm": "pre",
        "positions": positions,
        "decoder_start": convert_setting(
            "decoder_start_token_id", m2m.decoder_start_token_id, starts
        ),
    }


class M2M100Importer:
    """Reads an M2M-100 or NLLB model from the folder in which transformers saved it.

    Raises:
        JaxmtError: If its config.json describes a model that jaxmt cannot compute.
    """

    tokenizer_files: tuple[str, ...] = TOKENIZER_FILES

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._m2m = read_json(folder / "config.json", M2M100Config)
        self._model_settings = model_settings(self._m2m)

    def read_vocabularies(self) -> Vocabularies:
        """Return the source's vocabulary and the target's, which are the same."""
        vocabulary = read_vocabulary(self._folder)
        return Vocabularies(source=vocabulary, target=vocabulary)

    def read_model(self, vocabularies: Vocabularies, prefix: str) -> ImportedModel:
        """Read the weights, and return the model."""
        tensors = read_tensors(self._folder)
        for name in _POSITION_TABLES:
            tensors.pop(name, None)

        source_table, target_table, output_table = bart_layout.pop_tables(tensors, self._m2m)
        size = len(target_table)
        embeddings = weight_mapping.tie_equal_tables(
            source=vocabularies.source.renumber(source_table, size),
            target=vocabularies.target.renumber(target_table, size),
            output=vocabularies.target.renumber(output_table, size),
        )

        tokenizer = vocabularies.tokenizer(size, prefix)
        settings: Settings = {**self._model_settings, "tie_embeddings": embeddings.tie_embeddings}
        config = imported_config(tokenizer, {"model": settings, "train": bart_layout.FINE_TUNING})

        module_names = bart_layout.module_names() | _FINAL_NORMS
        layers = weight_mapping.pop_renamed(tensors, module_names, config, size)
        # Any tensors that are left over are passed on too, so that they are refused.
        weights = {**embeddings.tables, **layers, **tensors}
        params = weight_mapping.build_params(weights, config, size)
        return ImportedModel(config, tokenizer, params, self._m2m.max_position_embeddings)
