"""Has a teacher write one side of a training source, as `translated_by` asks.

The text is known by a hash of its inputs, and is written in parts, so that a kill loses one part.
"""

import hashlib
import logging
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count, islice
from pathlib import Path
from typing import NamedTuple, cast

import jax
import numpy as np

from jaxmt.assembly.models import build_model
from jaxmt.config import Config
from jaxmt.config.data import Source
from jaxmt.config.schema import DecodeConfig, SamplingOptions
from jaxmt.data.sources import lines_to_translate
from jaxmt.data.synthetic import SEEN_FILE
from jaxmt.data.text import one_line
from jaxmt.errors import JaxmtError
from jaxmt.inference.options import DecodeOptions
from jaxmt.inference.provenance import step_fingerprint, translation_code
from jaxmt.inference.translator import Translator
from jaxmt.migration.continuing import trained_sentences
from jaxmt.runs.checkpoints import params_sha256
from jaxmt.runs.run import Run
from jaxmt.system import hashing, storage
from jaxmt.system.fingerprint import Fingerprint, Fingerprints, first_changed
from jaxmt.system.locks import locked
from jaxmt.system.paths import cache_folder

log = logging.getLogger(__name__)

TRANSLATIONS = "translations"
"""The cache and a study each keep their generated text in a folder of this name."""
LINES_IN_A_PART = 4096
_CODE = "code.json"


class Teacher(NamedTuple):
    """A teacher is a run with a choice of weights and of `decode` settings."""

    folder: Path
    weights: str
    settings: DecodeConfig
    sha256: str
    """This hash stands for the model and those weights."""
    code: Fingerprints
    """This is the code that it translates with."""


@dataclass(frozen=True)
class GeneratedText:
    """This is a teacher's translation of a source's other side, which may not be written yet."""

    source: Source
    teacher: Teacher
    options: DecodeOptions
    lines_sha256: str
    key: str
    """This is the hash of all its inputs but the code."""
    folder: Path

    @property
    def file(self) -> Path:
        """Return the path of the text, which exists only once it is whole."""
        return self.folder / "text.txt"

    def write(self) -> None:
        """Translate the parts that are missing, and join them."""
        with storage.writing(self.folder):
            self.folder.mkdir(parents=True, exist_ok=True)
        with locked(self.folder / ".text.lock"):
            if not self.file.exists():
                self._require_same_lines()
                self._write_records()
                parts = list(self._translated_parts())
                self._require_same_lines()
                with storage.staged(self.file) as scratch, scratch.open("wb") as whole:
                    for part in parts:
                        whole.write(part.read_bytes())
            shutil.rmtree(self.folder / "parts", ignore_errors=True)

    def _require_same_lines(self) -> None:
        if lines_sha256(self.source) != self.lines_sha256:
            storage.remove(self.folder / "parts")
            raise JaxmtError(
                "The text that `translated_by` translates has changed meanwhile. "
                "Restore it, or run the command again for the new text."
            )

    def _write_records(self) -> None:
        """Record the code, and what the teacher had seen, which counts as seen by its student."""
        code = {name: each.model_dump() for name, each in self.teacher.code.items()}
        storage.write_json(self.folder / _CODE, code)
        seen = trained_sentences(Run(self.teacher.folder))
        if seen is not None:
            with storage.staged(self.folder / SEEN_FILE) as scratch, scratch.open("wb") as file:
                np.save(file, seen)

    def _translated_parts(self) -> Iterator[Path]:
        """Yield the file of each part in turn, after writing it if it is not there."""
        teacher = self.teacher
        translator = Translator.load(teacher.folder, teacher.weights)
        translator = translator.with_settings(teacher.settings)
        direction = self.source.teacher_direction
        lines = lines_to_translate(self.source)
        first_line = 1
        while sources := list(islice(lines, LINES_IN_A_PART)):
            part = self.folder / "parts" / f"{first_line}.txt"
            if not part.exists():
                last_line = first_line + len(sources) - 1
                log.info(f"Translating lines {first_line:,} to {last_line:,} with {teacher.folder}")
                if direction and translator.tokenizer.languages("target"):
                    sources = translator.tokenizer.mark(sources, direction.target, direction.source)
                found = translator.search(sources, first_line=first_line, **self.options)
                storage.write_text(part, "".join(one_line(best.text) + "\n" for (best,) in found))
            yield part
            first_line += len(sources)


def with_generated_text(config: Config) -> Config:
    """Return the config with a file for each `translated_by`, which is written if need be."""
    sources = []
    for source in config.data.train:
        if source.translated:
            teacher = teacher_from_run(source)
            root = cache_folder() / TRANSLATIONS
            text = plan_text(source, lines_sha256(source), teacher, config.seed, root)
            # Hosts translate together, but only one at a time could hold the text's lock.
            if jax.process_count() > 1 and not text.file.exists():
                raise JaxmtError(
                    "Several hosts can't write the text of `translated_by`. First run `jaxmt plan` "
                    f"with this config on one host, or on each that has its own {root}."
                )
            text.write()
            source = source.with_translations(str(teacher.folder), str(text.file))
        sources.append(source)
    data = config.data.model_copy(update={"train": tuple(sources)})
    return config.model_copy(update={"data": data})


def teacher_from_run(source: Source) -> Teacher:
    """Return the teacher of a source whose `translated_by` names a finished run."""
    assert source.translated
    path = source.translated.translated_by
    if not isinstance(path, str):
        raise JaxmtError(
            f"`translated_by` names the variant '{path.variant}', and only a study has variants. "
            "Give a run's folder."
        )
    try:
        run = Run(path)
        if not run.is_finished(run.progress()):
            raise JaxmtError(f"{run.folder} has not finished training. Finish it first.")
    except JaxmtError as error:
        raise JaxmtError(f"translated_by: {error}") from None
    weights = chosen_weights(source, "final")
    model = build_model(run.config.model, run.tokenizer.size)
    inputs = [
        params_sha256(run.params(weights)),
        run.manifest.tokenizer_sha256,
        run.manifest.longest_source,
    ]
    code = {**translation_code(), "step": step_fingerprint(run.config, model)}
    return Teacher(run.folder, weights, run.config.decode, hashing.json_sha256(inputs), code)


def chosen_weights(source: Source, default: str) -> str:
    """Return the teacher's weights that a source's `translated_by` asks for."""
    assert source.translated
    return str(source.translated.options.get("weights", default))


def lines_sha256(source: Source) -> str:
    """Return the hash of the lines that a source's teacher is given."""
    digest = hashlib.sha256()
    for line in lines_to_translate(source):
        digest.update(line.encode() + b"\n")
    return digest.hexdigest()


def plan_text(
    source: Source, sha256: str, teacher: Teacher, seed: int, root: Path
) -> GeneratedText:
    """Find the folder under `root` for a teacher's translation of the lines with this hash.

    Sampling takes `seed`, unless the source's options have their own.
    """
    assert source.translated
    options = {key: value for key, value in source.translated.options.items() if key != "weights"}
    if any(options.get(key) for key in SamplingOptions.model_fields):
        options.setdefault("seed", seed)
    settings = teacher.settings.model_dump(exclude={"weights", "metrics", "bleu_tokenizer"})
    inputs = [sha256, teacher.sha256, settings | options, str(source.teacher_direction)]
    key = hashing.json_sha256(inputs)[:12]
    # Other code gets another folder, so that the text behind an earlier student stays.
    for version in count(1):
        folder = root / f"{key}-{version}"
        if not _has_other_code(folder, teacher.code):
            break
    return GeneratedText(source, teacher, cast(DecodeOptions, options), sha256, key, folder)


def _has_other_code(folder: Path, code: Fingerprints) -> bool:
    if not (folder / _CODE).exists():
        return False
    stored = storage.read_json(folder / _CODE, Fingerprints, f"Delete {folder}.")
    recorded = {name: Fingerprint(**each) for name, each in stored.items()}
    return first_changed(recorded, code) is not None
