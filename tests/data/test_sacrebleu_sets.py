"""sacreBLEU's test sets, from a server on the loopback interface."""

import functools
import http.server
import io
import tarfile
import threading
from concurrent.futures import ThreadPoolExecutor, wait

import pytest
from sacrebleu.dataset import DATASETS, PlainTextDataset, WMTXMLDataset

import jaxmt
from jaxmt import JaxmtError
from jaxmt.data.corpus import open_corpus

TEXTS = {"en": "One cat.\nTwo cats.\n", "fr": "Un chat.\nDeux chats.\n"}


@pytest.fixture
def publish(tmp_path, monkeypatch):
    """`publish(kind, texts)` serves these files, and makes them sacreBLEU's set `mine`."""
    for module in "dataset.base", "utils":
        monkeypatch.setattr(f"sacrebleu.{module}.SACREBLEU_DIR", str(tmp_path / "home"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)

    def add(kind, texts, **options):
        with tarfile.open(tmp_path / "set.tar.gz", "w:gz") as archive:
            for name, text in texts.items():
                member = tarfile.TarInfo(name)
                member.size = len(text.encode())
                archive.addfile(member, io.BytesIO(text.encode()))
        address = f"http://127.0.0.1:{server.server_port}/set.tar.gz"
        dataset = kind("mine", [address], langpairs={"en-fr": list(texts)}, **options)
        monkeypatch.setitem(DATASETS, "mine", dataset)
        return dataset

    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield add
        server.shutdown()


def opened(files):
    source = {"sacrebleu": "mine", "source": "en", "target": "fr"}
    config = jaxmt.load_config(files / "transformer.yaml", {"data.tests.x": source})
    return open_corpus(config.data).tests["x"]


def part(tag, language, text, translator=None):
    author = f' translator="{translator}"' if translator else ""
    return f'<{tag} lang="{language}"{author}><p><seg id="1">{text}</seg></p></{tag}>'


def wmt_xml(*documents):
    body = "".join(
        f'<doc id="{n}" origlang="en">{"".join(parts)}</doc>' for n, parts in enumerate(documents)
    )
    return {"set.xml": f"<dataset>{body}</dataset>"}


def test_a_set_comes_through_sacrebleus_downloader(files, publish):
    publish(PlainTextDataset, TEXTS)
    assert opened(files).pairs == [("One cat.", "Un chat."), ("Two cats.", "Deux chats.")]


def test_a_failed_download_is_named(files, publish, tmp_path):
    publish(PlainTextDataset, TEXTS)
    (tmp_path / "set.tar.gz").unlink()
    with pytest.raises(JaxmtError, match="could not fetch mine"):
        opened(files)


@pytest.mark.parametrize("reverse", [False, True])
def test_references_are_sorted_whatever_order_sacrebleu_gives(files, publish, monkeypatch, reverse):
    references = [part("ref", "fr", f"Chat {name}.", name) for name in "BCA"]
    dataset = publish(
        WMTXMLDataset, wmt_xml([part("src", "en", "Cat."), *references]), refs=["A", "B"]
    )
    listed = dataset.get_reference_files
    monkeypatch.setattr(
        dataset, "get_reference_files", lambda pair: sorted(listed(pair), reverse=reverse)
    )
    assert opened(files).references == [["Chat A."], ["Chat B."]]


def test_reverse_translated_documents_give_whole_pairs(files, publish):
    forward = part("src", "en", "Cat."), part("ref", "fr", "Chat.", "A")
    reverse = part("src", "en", "Dog.", "A"), part("ref", "fr", "Chien.")
    publish(WMTXMLDataset, wmt_xml(forward, reverse), refs=DATASETS["wmt21/dev"].kwargs["refs"])
    held = opened(files)
    assert held.pairs == [("Cat.", "Chat."), ("Dog.", "Chien.")]
    assert held.references == [["Chat.", "Chien."]]


def test_one_host_fetches_while_the_others_wait(files, publish, tmp_path, monkeypatch):
    dataset = publish(PlainTextDataset, TEXTS)
    process = dataset.process_to_text
    halfway = threading.Event()
    go_on = threading.Event()

    def process_slowly(languages):
        assert not halfway.is_set(), "A second host fetches."
        process(languages)
        reference = tmp_path / "home/mine/mine.en-fr.ref"
        reference.write_text("Un ch")
        halfway.set()
        go_on.wait(60)
        reference.write_text(TEXTS["fr"])

    monkeypatch.setattr(dataset, "process_to_text", process_slowly)
    with ThreadPoolExecutor() as pool:
        first = pool.submit(opened, files)
        assert halfway.wait(60)
        second = pool.submit(opened, files)
        wait([second], timeout=1)
        go_on.set()
    assert first.result().references == second.result().references == [["Un chat.", "Deux chats."]]


def test_files_that_a_kill_cut_short_are_named(files, publish, tmp_path):
    publish(PlainTextDataset, TEXTS)
    opened(files)
    (tmp_path / "home/mine/mine.en-fr.ref").write_text("Un ch")
    with pytest.raises(JaxmtError, match=f"Remove {tmp_path}/home/mine"):
        opened(files)
