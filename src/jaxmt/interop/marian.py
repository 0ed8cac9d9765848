"""Importing Marian (Junczys-Dowmunt et al. 2018), and so opus-mt, as jaxmt's Transformer."""

from pathlib import Path

import numpy as np

from jaxmt.interop import bart_layout, weight_mapping
from jaxmt.interop.checkpoint_import import ImportedModel, Settings, imported_config
from jaxmt.interop.model_files import DOWNLOAD_AGAIN, read_json, require_file
from jaxmt.interop.vocabularies import Vocabularies, Vocabulary
from jaxmt.interop.weight_files import read_tensors
from jaxmt.interop.weight_mapping import pop_tensor
from jaxmt.models.positions import split_sinusoids
from jaxmt.system import storage

_PADDING_BIAS = -1e4
"""The ids that only pad the smaller vocabulary get this bias, so that they are never written."""


class MarianImporter:
    """Reads a Marian model from the folder in which transformers saved it.

    Raises:
        JaxmtError: If its config.json describes a model that jaxmt cannot compute.
    """

    tokenizer_files: tuple[str, ...] = (
        "source.spm",
        "target.spm",
        "vocab.json",
        "target_vocab.json",
    )

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._marian = read_json(folder / "config.json", bart_layout.BartConfig)
        self._model_settings = bart_layout.model_settings(self._marian)

    def read_vocabularies(self) -> Vocabularies:
        """Return both vocabularies. They share their ids, unless the target has its own list."""
        has_target_list = (self._folder / "target_vocab.json").is_file()
        target_list = "target_vocab.json" if has_target_list else "vocab.json"
        return Vocabularies(
            source=self._read_vocabulary("source.spm", "vocab.json"),
            target=self._read_vocabulary("target.spm", target_list),
        )

    def _read_vocabulary(self, model_file: str, list_file: str) -> Vocabulary:
        list_path = require_file(self._folder, list_file)
        ids: dict[str, int] = storage.read_json(list_path, dict[str, int], DOWNLOAD_AGAIN)
        return Vocabulary(
            sentencepiece=require_file(self._folder, model_file).read_bytes(),
            pieces={token: piece for piece, token in ids.items()},
            pad_id=ids.get("<pad>", self._marian.pad_token_id),
            unk_id=ids.get("<unk>", -1),  # No embedding has the id -1, so it will be refused.
            eos_id=ids.get("</s>", self._marian.eos_token_id),
        )

    def read_model(self, vocabularies: Vocabularies, prefix: str) -> ImportedModel:
        """Read the weights, and return the model. `prefix` goes before each source."""
        source = vocabularies.source
        target = vocabularies.target
        decoder_start = target.decoder_start(self._marian.decoder_start_token_id)
        tensors = read_tensors(self._folder)
        bart_layout.drop_sinusoids(tensors, split_sinusoids)

        source_table, target_table, output_table = bart_layout.pop_tables(tensors, self._marian)
        size = max(len(source_table), len(target_table))
        embeddings = weight_mapping.tie_equal_tables(
            source=source.renumber(source_table, size),
            target=target.renumber(target_table, size),
            output=target.renumber(output_table, size),
        )
        bias = pop_tensor(tensors, "final_logits_bias", default=np.zeros(len(target_table)))
        logit_bias = target.renumber(bias.ravel(), size, padding=_PADDING_BIAS)

        tokenizer = vocabularies.tokenizer(size, prefix)
        model_settings: Settings = {
            **self._model_settings,
            "positions": "split-sinusoidal",
            "output_bias": True,
            "tie_embeddings": embeddings.tie_embeddings,
            "decoder_start": decoder_start,
        }
        sections = {"model": model_settings, "train": bart_layout.FINE_TUNING}
        config = imported_config(tokenizer, sections)

        layers = weight_mapping.pop_renamed(tensors, bart_layout.module_names(), config, size)
        # Any tensors that are left over are passed on too, so that they are refused.
        weights = {**embeddings.tables, "logit_bias": logit_bias, **layers, **tensors}
        params = weight_mapping.build_params(weights, config, size)
        return ImportedModel(config, tokenizer, params, self._marian.max_position_embeddings)
