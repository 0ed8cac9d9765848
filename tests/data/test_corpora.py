import gzip
import hashlib
import re
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from jaxmt import JaxmtError, load_config
from jaxmt.data import generated, multi30k
from jaxmt.data.corpus import open_corpus


@pytest.fixture
def upstream(tmp_path, monkeypatch):
    """A loopback server with stand-ins for Multi30k's files."""
    served, hashes = tmp_path / "served", {}
    served.mkdir()
    for name in multi30k.SHA256:
        (served / name).write_bytes(content := gzip.compress(f"{name}\n".encode()))
        hashes[name] = hashlib.sha256(content).hexdigest()
    server = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=served))
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    monkeypatch.setattr(multi30k, "URL", f"http://127.0.0.1:{server.server_port}/")
    monkeypatch.setattr(multi30k, "SHA256", hashes)
    monkeypatch.setenv("JAXMT_DATA", str(tmp_path / "data"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    yield server
    server.shutdown()
    server.server_close()


def english_french():
    return open_corpus(load_config("multi30k-en-fr-transformer").data)


def test_multi30k_is_downloaded_once_and_checked(upstream, tmp_path):
    assert english_french().valid == [("val.en.gz", "val.fr.gz")]
    assert len(list((tmp_path / "data/multi30k").iterdir())) == 6
    upstream.shutdown()
    upstream.server_close()
    assert english_french().test == [("test_2016_flickr.en.gz", "test_2016_flickr.fr.gz")]
    (tmp_path / "data/multi30k/val.en.gz").write_bytes(gzip.compress(b"other\n"))
    with pytest.raises(JaxmtError, match=r"val\.en\.gz is not Multi30k's file"):
        english_french()


def test_a_download_with_the_wrong_checksum_is_not_kept(upstream, tmp_path):
    (tmp_path / "served/train.en.gz").write_bytes(b"other")
    with pytest.raises(JaxmtError, match="checksum is wrong"):
        english_french()
    assert not list((tmp_path / "data/multi30k").iterdir())


def test_offline_the_error_says_which_files_to_put_where(upstream, tmp_path):
    upstream.shutdown()
    upstream.server_close()
    with pytest.raises(
        JaxmtError, match=rf"Put train.en.gz, .*test_2016_flickr.fr.gz from .* into {tmp_path}/data/multi"
    ):
        english_french()


def test_the_real_multi30k(corpora):
    corpus = open_corpus(load_config("multi30k-en-de-transformer").data)
    assert (corpus.size, len(corpus.valid), len(corpus.test)) == (29_000, 1014, 1000)


def test_the_generated_corpus():
    splits = [generated.pairs(split, "en", "fr") for split in ("train", "valid", "test")]
    assert len({source for pairs in splits for source, _ in pairs}) == sum(map(len, splits))
    assert sum(len(source.split()) >= 50 for source, _ in splits[2]) > 40
    french = {"green apples": "pommes vertes", "green book": "livres? verts?", "two cats see": "deux chats voient"}
    for english, pattern in french.items():
        targets = [target for source, target in splits[0] if english in source]
        assert targets and all(re.search(rf"{pattern}\b", target) for target in targets)
