"""SHA-256 hashes of files and values, and the checksum lists that protect a folder."""

import hashlib
import json
from pathlib import Path

CHECKSUMS = "SHA256SUMS"
_BLOCK_BYTES = 2**20


def file_sha256(path: Path) -> str:
    """Return the hash of a file, reading one block at a time."""
    digest = hashlib.sha256()
    # `hashlib.file_digest` refuses the file object of a TFDS shard in a bucket.
    with path.open("rb") as file:
        while block := file.read(_BLOCK_BYTES):
            digest.update(block)
    return digest.hexdigest()


def bytes_sha256(data: bytes) -> str:
    """Return the hash of `data` in hexadecimal."""
    return hashlib.sha256(data).hexdigest()


def json_sha256(value: object) -> str:
    """Return the hash of a value's JSON text. The order of a dict's keys does not matter."""
    return bytes_sha256(json.dumps(value, sort_keys=True).encode())


def write_checksums(folder: Path) -> None:
    """List the hash of every file in the folder's SHA256SUMS, as `sha256sum -c` reads it."""
    lines = [f"{digest}  {name}\n" for name, digest in _hash_files(folder).items()]
    (folder / CHECKSUMS).write_text("".join(lines), encoding="utf-8")


def find_damage(folder: Path) -> str | None:
    """Describe what has changed since `write_checksums`, or return None if nothing has."""
    if not (folder / CHECKSUMS).is_file():
        return f"{CHECKSUMS} is missing"
    expected = _read_checksums(folder)
    found = _hash_files(folder)
    for name, digest in expected.items():
        if name not in found:
            return f"{name} is missing"
        if found[name] != digest:
            return f"{name} does not match its checksum"

    # The list is sorted, so one that was cut off lacks the last files.
    # Other unlisted files do no harm: file browsers leave them behind.
    last_listed = max(map(Path, expected), default=Path())
    for name in found:
        path = Path(name)
        if path > last_listed and not path.name.startswith("."):
            return f"{name} has no checksum"
    return None


def _hash_files(folder: Path) -> dict[str, str]:
    """Return the hash of each file below `folder`, by its relative name, in sorted order."""
    hashes = {}
    for path in sorted(folder.rglob("*")):
        if path.is_file() and path.name != CHECKSUMS:
            hashes[path.relative_to(folder).as_posix()] = file_sha256(path)
    return hashes


def _read_checksums(folder: Path) -> dict[str, str]:
    """Return the hashes that SHA256SUMS lists. A line is 64 digits, two spaces and a name."""
    text = (folder / CHECKSUMS).read_text(encoding="utf-8", errors="replace")
    return {line[66:]: line[:64] for line in text.splitlines()}
