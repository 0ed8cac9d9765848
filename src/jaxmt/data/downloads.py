"""Downloads public corpora by name, each from a pinned commit and with checksums."""

import gzip
import logging
import zlib
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from xopen import xopen

from jaxmt.data.americasnlp import AMERICASNLP_2021
from jaxmt.data.named_corpus import NamedCorpus
from jaxmt.errors import JaxmtError, suggest
from jaxmt.system import hashing, storage
from jaxmt.system.paths import corpora_folder

log = logging.getLogger(__name__)

HOST = "https://raw.githubusercontent.com"
_MULTI30K = "multi30k/dataset/a3d2e0d26b56f3846f66a952536ffed4e401d05a/data/task1"
_CHREN = "ZhangShiyue/ChrEn/fc13eff4ace54f657459b8a4facdd811a44a8d9b/data/parallel"
_MULTI30K_SPLITS = {"train": "train", "valid": "val", "test": "test_2016_flickr"}


CORPORA = {
    # Elliott et al. 2016 and 2017; for non-commercial research and education.
    "multi30k": NamedCorpus(
        path=_MULTI30K + "/raw/{stem}.{language}.gz",
        stems=_MULTI30K_SPLITS,
        sha256={
            "test_2016_flickr.de": (
                "4be6b5b3236b79c25475c6bb829800a7ce559e9ba7a1f6c2394fe4d40be46d16"
            ),
            "test_2016_flickr.en": (
                "399a4382932c1aadd3ceb9bef1008d388a64c76d4ae4e9d4728c6f4301cac182"
            ),
            "test_2016_flickr.fr": (
                "cb3160d69b002bb638e66cc7612fcd56cb0af82eadc9c142dedc438afb885ef6"
            ),
            "train.de": "2c2b73fd2b548fbcde3a875e0a78d6ee94d498bfdee6bd3eae3945779e9ddf72",
            "train.en": "460a15fbd157e34a7a9957ee388c1ca247fe47af3ef25fb50442af6c274e0fc6",
            "train.fr": "5925a3c18f1587b6b54b87743106e6e8ab93618edb6f65d19eac0621f853a10d",
            "val.de": "660e09eb7e1da2f856ea13ee5ad3cf6d36b3d5b0b733c857e94c5747a3dfc660",
            "val.en": "1f2a23d992769b5b3d209b0a10dd0b77c08cceb1f20dfb97ed0aafa49d107227",
            "val.fr": "5304e444d842e962b2dda4d816b70b22a1765b15401642b7ca37a67477e708dc",
        },
    ),
    "multi30k-tokenized": NamedCorpus(
        path=_MULTI30K + "/tok/{stem}.lc.norm.tok.{language}",
        stems=_MULTI30K_SPLITS,
        sha256={
            "test_2016_flickr.de": (
                "c6a33d39d48f9f510de147651316cd9d918e09ad0219df734a2f16b6baccacc4"
            ),
            "test_2016_flickr.en": (
                "5b7f32627cf99eced828311b955dae9800bb52bc8b91cf8b6526829e605b29d2"
            ),
            "train.de": "cb5a23529b65ec2061f1dc446192a9c37382b63cc75f81a0be59d34894b3a505",
            "train.en": "08925f8e0572bcd5a006702fc5fe20e2d77c6917d4eebd576fc20de6693c2119",
            "val.de": "97232bd273eceb7207f689527386a97e4be2616b18ada47576bdaf96c8ae1f00",
            "val.en": "46573ce391ae227f1c72f873392436a20ef18e0a6d518098cfbd70b77c8572ec",
        },
    ),
    # Zhang, Frey and Bansal 2020; for research.
    "chren": NamedCorpus(
        path=_CHREN + "/{stem}.{language}",
        stems={
            "train": "train",
            "valid": "dev",
            "test": "test",
            "out_dev": "out_dev",
            "out_test": "out_test",
        },
        sha256={
            "dev.chr": "7a3f7da75bfb8f06403fd9f4bf2fc378e2b6183c7c9a7eaadc6972df257728d8",
            "dev.en": "dffafdee460b1c009026a49e2432db3739743f75e8730aa8b452b5b8a3526383",
            "out_dev.chr": "1466ffb83611781206f70f3c5d99aafd5d88c15d96d230edbacb0434e614f460",
            "out_dev.en": "7fdeb98645e9dc47bdb39567276d075a69cc7e217cc406e895b1acdce3df9fe6",
            "out_test.chr": "4a4e7087383995aacfe31f8747b4c798121355697021d432dbd1498147174158",
            "out_test.en": "cb45011bfed81fa90262f3f62ebf7f31edeef1697653ab88dd1c2d91467c08b3",
            "test.chr": "2587883d8d8f9e3bbc0eb3286af741ac7773fda40863a82c26ecac7123c2bfd7",
            "test.en": "74c34ac3da2383e0884de005d1950b0ed0c41f85fc4f0cf06ca6503aa0f3d5f0",
            "train.chr": "42a94da47dbfa2b67be85a5f813a43e2d3b6456d7d2bb94870e278d8e5ce8d70",
            "train.en": "797b1fb523135c61a2021aae7185ce0ba50752df084bff2e7597db6ce69664c7",
        },
    ),
    "americasnlp2021": AMERICASNLP_2021,
}


def files(name: str, split: str, languages: Sequence[str], pair: Sequence[str]) -> list[Path]:
    """Return a split's file for each language, after checking its checksum.

    Any missing file of these languages is downloaded first, whichever split it belongs to. `pair`
    names the languages that are translated between, since a corpus may have files for each pair.
    """
    corpus = CORPORA[name]
    if split not in corpus.stems:
        raise JaxmtError(f"{name} has no split '{split}'. {suggest(split, corpus.stems)}")
    known_languages = {file.rpartition(".")[2] for file in corpus.sha256}
    for language in languages:
        if language not in known_languages:
            hint = suggest(language, known_languages)
            raise JaxmtError(f"{name} has no language '{language}'. {hint}")

    folder = corpora_folder() / name
    stems = corpus.stems_for(pair)
    for stem in stems.values():
        for language in languages:
            path = folder / f"{stem}.{language}.gz"
            if not path.exists():
                _download(corpus, stem, language, path)

    paths = [folder / f"{stems[split]}.{language}.gz" for language in languages]
    for path in paths:
        if _intact_text(path, corpus.sha256[path.stem]) is None:
            raise JaxmtError(
                f"{path} is not {name}'s file: its checksum differs. Delete it to download it "
                "again, or use it as your own data with {source: FILE, target: FILE}."
            )
    return paths


def _intact_text(path: Path | str, sha256: str) -> bytes | None:
    """Return a file's uncompressed text, or None if it can't be read or has another hash."""
    try:
        with xopen(path, "rb", threads=0) as file:
            text = file.read()
    except (OSError, EOFError, zlib.error):
        return None
    return text if hashing.bytes_sha256(text) == sha256 else None


def _download(corpus: NamedCorpus, stem: str, language: str, path: Path) -> None:
    """Download one file and check it. It is saved gzipped, whether or not it is so upstream."""
    import pooch

    url = f"{HOST}/{corpus.path_on_host(stem, language)}"
    log.info(f"Downloading {url}")
    pooch.get_logger().setLevel(logging.WARNING)
    try:
        with TemporaryDirectory() as scratch:
            # The checksum is of the uncompressed text, so pooch can't check it.
            downloaded = pooch.retrieve(url, known_hash=None, path=scratch)
            text = _intact_text(downloaded, corpus.sha256[path.stem])
    except OSError as error:
        raise _download_failed(url, type(error).__name__, path) from None
    if text is None:
        raise _download_failed(url, "its checksum is wrong", path)
    storage.write_bytes(path, gzip.compress(text, mtime=0))


def _download_failed(url: str, cause: str, path: Path) -> JaxmtError:
    return JaxmtError(
        f"Could not download {url} ({cause}). Put it and the corpus's other files, gzipped, into "
        f"{path.parent} with names like {path.name}; or set JAXMT_DATA to a folder that has them "
        f"in {path.parent.name}/."
    )
