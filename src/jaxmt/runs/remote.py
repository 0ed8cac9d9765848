"""Reads and writes the files below an fsspec URL.

This avoids fsspec's `rm`, `copy`, `get`, `put` and `cat`, which take a name such as `lr[0.1]` for
a pattern.
"""

import re
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import NamedTuple

from jaxmt.errors import JaxmtError, explained
from jaxmt.runs.contents import Contents
from jaxmt.system import hashing, storage
from jaxmt.system.paths import FilePath

OBJECT_STORES = ("s3", "gs", "gcs", "abfs", "az")
"""These are the protocols of stores that have no folders, and where a PUT is atomic."""

Details = dict[str, object]
"""A store lists these for each file. They vary by store, such as a size, a time and an ETag."""


class _KnownHash(NamedTuple):
    details: Details
    sha256: str


class RemoteFolder:
    """The files below a URL. Its methods take names that are relative to that URL.

    Args:
        url: Any fsspec URL, except a chain of URLs and `memory://`.

    Attributes:
        name: The URL, without any password.
        store: The fsspec file system.
        root: The folder's path in that file system.
    """

    def __init__(self, url: FilePath) -> None:
        from fsspec import url_to_fs

        # Path("gs://a") keeps only one slash, so put the other back.
        url = re.sub(r"^(?!file)(\w+):/(?!/)", r"\1://", str(url))
        self.name = re.sub(r"//[^/]*@", "//", url).rstrip("/")
        protocols, _, _ = self.name.partition("/")
        if "::" in protocols:
            raise JaxmtError(
                f"{self.name} is a chain of URLs, whose cache could hide changes. "
                "Give its last URL alone."
            )
        if url.startswith("memory:"):
            raise JaxmtError(f"{url} is gone when this process ends. Give a folder or a bucket.")
        with self.explained("open"):
            self.store, root = url_to_fs(url, skip_instance_cache=True)
        self.store.dircache.use_listings_cache = False
        self.root: str = root.rstrip("/")
        self._is_object_store = self.name.startswith(OBJECT_STORES)
        self._known_hashes: dict[str, _KnownHash] = {}

    def explained(self, action: str) -> AbstractContextManager[None]:
        """Turn the store's errors in a block into a JaxmtError: "Could not ACTION URL"."""
        return explained(f"Could not {action} {self.name}")

    def listing(self) -> dict[str, Details]:
        """Return the store's details of each file, by its name."""
        listing = {}
        for path, details in self.store.find(self.root, detail=True).items():
            # A cloud's console makes a folder by storing an empty object that ends in a slash.
            is_folder = path.endswith("/") or details.get("type") == "directory"
            if not is_folder:
                listing[path[len(self.root) + 1 :]] = details
        return listing

    def contents(self) -> Contents:
        """List the run that is here. A file is read and hashed again only if its details change."""
        listing = self.listing()

        def hash_file(name: str) -> str:
            known = self._known_hashes.get(name)
            if known is None or known.details != listing[name]:
                known = _KnownHash(listing[name], hashing.bytes_sha256(self.read(name)))
                self._known_hashes[name] = known
            return known.sha256

        return Contents(listing, hash_file)

    def read(self, name: str) -> bytes:
        """Return the content of a small file."""
        return self.store.cat_file(self._path(name))

    def write(self, name: str, data: bytes) -> None:
        """Write a small file atomically: by one PUT, or on a file system by a rename."""
        from fsspec import AbstractFileSystem

        self._make_parent(name)
        # The `mv` that a store inherits is no rename: it copies by pattern, and then deletes.
        can_rename = type(self.store).mv is not AbstractFileSystem.mv
        if self._is_object_store or not can_rename:
            self.store.pipe_file(self._path(name), data)
        else:
            scratch = self._path(f"{storage.PARTIAL}upload")
            self.store.pipe_file(scratch, data)
            self.store.mv(scratch, self._path(name))

    def download_file(self, name: str, destination: Path) -> None:
        """Copy a file of any size to this machine. The copy is not atomic."""
        destination.parent.mkdir(parents=True, exist_ok=True)
        self.store.get_file(self._path(name), str(destination))

    def upload_file(self, source: Path, name: str) -> None:
        """Copy a file of any size from this machine. The copy is not atomic."""
        self._make_parent(name)
        self.store.put_file(str(source), self._path(name))

    def delete_folder(self, folder: str, files: list[str]) -> None:
        """Delete a folder's files in the given order, and then whatever else is left of it."""
        for name in files:
            self.store.rm_file(self._path(name))
        if not files or self._is_object_store:
            return
        # A file system still has the empty folders and the hidden files.
        path = self._path(folder)
        leftovers = self.store.find(path, withdirs=True, detail=True)
        for leftover in sorted({path, *leftovers}, reverse=True):
            is_folder = leftover == path or leftovers[leftover]["type"] == "directory"
            remove = self.store.rmdir if is_folder else self.store.rm_file
            with suppress(OSError):  # some stores drop a folder with its last file
                remove(leftover)

    def _path(self, name: str) -> str:
        return f"{self.root}/{name}"

    def _make_parent(self, name: str) -> None:
        # If asked for a folder, an object store would create a mistyped bucket.
        if not self._is_object_store:
            parent, _, _ = self._path(name).rpartition("/")
            self.store.makedirs(parent, exist_ok=True)
