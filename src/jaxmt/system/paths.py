"""Checks the paths that users give, and names the folders that all commands share."""

import errno
import os
import re
from pathlib import Path

import platformdirs

from jaxmt.errors import JaxmtError, brief

FilePath = str | os.PathLike[str]

# One slash is enough, because Path("gs://a") keeps only one.
_URL = re.compile(r"(\w+::)*[A-Za-z][A-Za-z0-9+.-]+:/")


def is_url(path: FilePath) -> bool:
    """Return whether `path` starts with a protocol, as in `s3://bucket/run`."""
    return bool(_URL.match(os.fspath(path)))


def local_path(path: FilePath, folder: Path | None = None) -> Path:
    """Check a path that a user gave, and make it absolute.

    Every such path comes through here. It need not exist.

    Args:
        path: The path, which may start with `~`.
        folder: Where a relative path starts. The default is the current folder.

    Raises:
        JaxmtError: If `path` is a URL, or cannot be the name of a file.
    """
    name = os.fspath(path)
    if is_url(name):
        raise JaxmtError(
            f"{name} is a URL, which works only as train's --out, or for a command that reads "
            "that run. Give a local path, and copy to or from it."
        )
    try:
        absolute = (folder or Path.cwd()) / Path(name).expanduser()
        absolute.stat()
    except RuntimeError:
        raise JaxmtError(
            f"{name} starts with the home folder of an unknown user. Write the path in full."
        ) from None
    except ValueError:
        raise JaxmtError(
            f"{brief(name)} is not a path: it holds a character that no file's name can."
        ) from None
    except OSError as error:
        if error.errno in (errno.ELOOP, errno.ENAMETOOLONG):
            raise JaxmtError(
                f"Cannot use the path {brief(name)}: {error.strerror}. Check it."
            ) from None
    return absolute


def cache_folder() -> Path:
    """Return the folder for what can be rebuilt, such as token ids and compiled programs."""
    return local_path(os.environ.get("JAXMT_CACHE") or platformdirs.user_cache_dir("jaxmt"))


def state_folder() -> Path:
    """Return the folder for work that exists nowhere else until it has been uploaded."""
    return local_path(os.environ.get("JAXMT_STATE") or platformdirs.user_state_dir("jaxmt"))


def corpora_folder() -> Path:
    """Return the folder that named corpora are downloaded to."""
    default = platformdirs.user_cache_path("jaxmt") / "corpora"
    return local_path(os.environ.get("JAXMT_DATA") or default)
