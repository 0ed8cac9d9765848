import gzip
import hashlib
import re
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import pytest

from jaxmt import JaxmtError, load_config
from jaxmt.data import downloads, generated
from jaxmt.data.corpus import open_corpus


@pytest.fixture
def upstream(tmp_path, monkeypatch):
    """A loopback server with stand-ins for the corpora's files, gzipped or plain as theirs are."""
    served = tmp_path / "served"
    for name, corpus in downloads.CORPORA.items():
        for file in corpus.sha256:
            path = served / corpus.path_on_host(Path(file).stem, Path(file).suffix[1:])
            path.parent.mkdir(parents=True, exist_ok=True)
            text = f"{name} {file}\n".encode()
            path.write_bytes(gzip.compress(text) if path.suffix == ".gz" else text)
            monkeypatch.setitem(corpus.sha256, file, hashlib.sha256(text).hexdigest())
    server = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=served))
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    monkeypatch.setattr(downloads, "HOST", f"http://127.0.0.1:{server.server_port}")
    monkeypatch.setenv("JAXMT_DATA", str(tmp_path / "data"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    yield server
    server.shutdown()
    server.server_close()


def corpus_of(name, language):
    return open_corpus(
        load_config({"data": {"train": {"corpus": name, "source": "en", "target": language}}}).data
    )


@pytest.mark.parametrize(
    ("name", "language", "stem"),
    [("multi30k", "fr", "val"), ("multi30k-tokenized", "de", "val"), ("chren", "chr", "dev")],
)
def test_a_corpus_is_downloaded_once_and_checked(upstream, tmp_path, name, language, stem):
    valid = corpus_of(name, language).valid
    assert valid == [(f"{name} {stem}.en", f"{name} {stem}.{language}")]
    upstream.shutdown()
    upstream.server_close()
    assert corpus_of(name, language).valid == valid
    for content in gzip.compress(b"other\n"), gzip.compress(b"cut off\n")[:-9]:
        (tmp_path / f"data/{name}/{stem}.en.gz").write_bytes(content)
        with pytest.raises(JaxmtError, match=rf"{stem}\.en\.gz is not {name}'s file"):
            corpus_of(name, language)


def test_a_download_with_the_wrong_checksum_is_not_kept(upstream, tmp_path):
    next(tmp_path.rglob("raw/train.en.gz")).write_bytes(b"other")
    with pytest.raises(JaxmtError, match="checksum is wrong"):
        corpus_of("multi30k", "fr")
    assert not (tmp_path / "data").exists()


def test_offline_the_error_says_which_files_to_put_where(upstream, tmp_path):
    upstream.shutdown()
    upstream.server_close()
    with pytest.raises(
        JaxmtError,
        match=rf"parallel/train\.en .* into {tmp_path}/data/chren with names like train\.en\.gz",
    ):
        corpus_of("chren", "chr")


@pytest.mark.parametrize(
    ("name", "language", "sizes"),
    [
        ("multi30k", "de", (29_000, 1014)),
        ("multi30k-tokenized", "de", (29_000, 1014)),
        ("chren", "chr", (11_639, 1000)),
    ],
)
def test_the_real_corpora(corpora, name, language, sizes):
    corpus = corpus_of(name, language)
    assert (corpus.size, len(corpus.valid), len(corpus.test)) == (*sizes, 1000)


def test_the_generated_corpus():
    splits = [generated.pairs(split, "en", "fr") for split in ("train", "valid", "test")]
    assert len({source for pairs in splits for source, _ in pairs}) == sum(map(len, splits))
    assert sum(len(source.split()) >= 50 for source, _ in splits[2]) > 40
    french = {
        "green apples": "pommes vertes",
        "green book": "livres? verts?",
        "two cats see": "deux chats voient",
    }
    for english, pattern in french.items():
        targets = [target for source, target in splits[0] if english in source]
        assert targets and all(re.search(rf"{pattern}\b", target) for target in targets)
