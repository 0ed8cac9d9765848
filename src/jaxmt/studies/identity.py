"""What makes two variants the same experiment: their settings, data, starting weights and computation."""

import logging
import re
from collections.abc import Callable
from itertools import count
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from jaxmt.config import Config, flatten
from jaxmt.config.data import SPLITS
from jaxmt.data.corpus import Corpus
from jaxmt.runs.checkpoints import params_sha256
from jaxmt.system import registry, storage
from jaxmt.training.computation import Computation, changed
from jaxmt.training.starting import Start

log = logging.getLogger(__name__)

COMPUTATION = "computation.json"
FORMER_DEFAULTS = [("decode.bleu_tokenizer", "13a"), ("model.init", "bahdanau")]
"""Format 1 left these out of an identity, and its folders keep their names."""
DEFAULTS = 1
"""Part of every variant's identity. Raise it when a config key's default changes."""


def comparable_settings(config: Config, defaults: bool = True) -> dict[str, Any]:
    """A variant's keys, without the seed and without paths."""
    left_out = {
        "seed",
        "train.init_from",
        "tokenizer.pinned",
        "data.max_dropped",
        *(f"data.{split}" for split in SPLITS),
    }
    settings = flatten(config.model_dump(mode="json", exclude_defaults=not defaults))
    return {key: value for key, value in settings.items() if key not in left_out}


def variant_identity(config: Config, corpus: Corpus, start: Start) -> str:
    # Defaults are left out, so that a release which adds a key doesn't orphan finished runs.
    chosen = comparable_settings(config.settled(config.train.precision), defaults=False)
    chosen = {key: value for key, value in chosen.items() if (key, value) not in FORMER_DEFAULTS}
    parent = start.parent and params_sha256(start.params)
    given = config.tokenizer.pinned or registry.TOKENIZER.is_own(config.tokenizer.kind)
    tokenizer = storage.bytes_sha256(start.tokenizer.data) if given else None
    return storage.json_sha256([DEFAULTS, (config.model.kind, chosen), corpus.sha256, parent, tokenizer])[:12]


def variant_folder(runs: Path, name: str, identity: str, computation: Callable[[], Computation]) -> Path:
    """Named after what is trained: an edited variant gets a new one, and a renamed one keeps its own.

    The same settings get a further folder for each computation that the code has made of them.
    """
    readable, earlier = re.sub(r"[^a-z0-9]+", "-", name.lower()).strip("-")[:40] or "variant", None
    for version in count():
        suffix = storage.json_sha256([identity, version])[:12] if version else identity
        if not (found := sorted(runs.glob(f"*-{suffix}"))):
            break
        if not (found[0] / COMPUTATION).exists():  # format 1 kept none
            return found[0]
        recorded = TypeAdapter(Computation).validate_python(storage.read_json(found[0] / COMPUTATION, Computation))
        if not (what := changed(recorded, computation())):
            return found[0]
        earlier = found[0], what, recorded[what].libraries
    if earlier:
        folder, what, libraries = earlier
        why = f"its {what} computation has changed"
        if libraries != computation()[what].libraries:
            why = f"its source code and its libraries (then {libraries}) have both changed"
        log.warning(f"Variant '{name}' is trained anew, because {why}. The earlier runs are kept in {folder}.")
    return runs / f"{readable}-{suffix}"


def record_computation(folder: Path, computation: Callable[[], Computation]) -> None:
    if not (folder / COMPUTATION).exists():
        storage.write_json(folder / COMPUTATION, TypeAdapter(Computation).dump_python(computation()))
