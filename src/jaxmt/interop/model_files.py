"""Opening the files in the folder of a model that is being imported."""

from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel

from jaxmt.errors import JaxmtError
from jaxmt.system import storage

DOWNLOAD_AGAIN = "Download or save the model again."
"""This remedy ends most messages about a damaged model."""

Schema = TypeVar("Schema", bound=BaseModel)


def require_file(folder: Path, name: str) -> Path:
    """Return the path of a file that the model must have.

    Raises:
        JaxmtError: If there is no such file.
    """
    path = folder / name
    if not path.is_file():
        raise JaxmtError(
            f"{folder} has no {name}. Save the tokenizer beside the model, or download both again."
        )
    return path


def read_json(path: Path, schema: type[Schema]) -> Schema:
    """Return the keys of a JSON file that `schema` declares. Without a file, return its defaults.

    Raises:
        JaxmtError: If the file is not JSON, or does not fit the schema.
    """
    if not path.is_file():
        return schema()
    return schema.model_validate(storage.read_json(path, schema, DOWNLOAD_AGAIN))
