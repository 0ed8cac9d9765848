"""Describes a public corpus: where its files are, and what they must hold."""

from collections.abc import Collection
from dataclasses import dataclass


@dataclass(frozen=True)
class NamedCorpus:
    """Describes a corpus that has one file for each split and language.

    Attributes:
        path: The path of a file on the host, with `{stem}` and `{language}` to fill in.
        stems: The stem of each split's file names.
        sha256: The hash of each file's uncompressed text, by `STEM.LANGUAGE`.
    """

    path: str
    stems: dict[str, str]
    sha256: dict[str, str]

    def stems_for(self, languages: Collection[str]) -> dict[str, str]:
        """Return the stem of each split's files, for translation between these languages."""
        return self.stems

    def path_on_host(self, stem: str, language: str) -> str:
        """Return the path from which a file is downloaded."""
        return self.path.format(stem=stem, language=language)
