"""Downloading a model from the Hugging Face hub. No code is fetched."""

import logging
import re
from pathlib import Path

from jaxmt.errors import explained
from jaxmt.interop.added_tokens import ADDED_TOKEN_FILES
from jaxmt.interop.transformers_folder import checked_vocabularies, importer_for
from jaxmt.interop.weight_files import PYTORCH, SAFETENSORS, require_torch

log = logging.getLogger(__name__)

_HUB_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?")


def is_hub_name(model: str) -> bool:
    """Return whether this is a name such as `google-t5/t5-small`, and not a path.

    If its first part exists on disk, it is a path. That keeps most mistyped paths from being sent
    to the hub.
    """
    if not _HUB_NAME.fullmatch(model):
        return False
    first_part = model.partition("/")[0]
    return not Path(first_part).exists()


def download(name: str, revision: str | None = None) -> Path:
    """Fetch a model into the hub's own cache. Small files come first, in case they are refused.

    Args:
        name: The model's name on the hub.
        revision: A branch, tag, commit or pull request (`refs/pr/N`). By default, the main branch.

    Returns:
        The model's folder, which is named by its commit.

    Raises:
        JaxmtError: If the hub doesn't give the model, or jaxmt can't import it.
    """
    from huggingface_hub import snapshot_download

    at_revision = "" if revision is None else f" at revision '{revision}'"
    failure = f"'{name}' is not a folder, and could not be fetched from the Hugging Face hub"

    def fetch(revision: str | None, *patterns: str) -> Path:
        # config.json is always asked for, because the client warns if no pattern matches a file.
        wanted = ["config.json", *patterns]
        with explained(failure + at_revision):
            path = snapshot_download(
                name, revision=revision, allow_patterns=wanted, ignore_patterns="*/*"
            )
        return Path(path)

    folder = fetch(revision)
    importer = importer_for(folder)
    log.info(f"Fetching {name}{at_revision}")

    # The rest is fetched by commit, so that the files belong together even if a branch moves.
    commit = folder.name
    fetch(commit, *ADDED_TOKEN_FILES, *importer.tokenizer_files)
    checked_vocabularies(folder, importer)

    fetch(commit, *SAFETENSORS.patterns)
    if not SAFETENSORS.is_in(folder):
        require_torch()
        fetch(commit, *PYTORCH.patterns)
    return folder
