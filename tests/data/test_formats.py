import bz2
import csv
import gzip
import io
import json
import lzma
import re
import tarfile
import zipfile
from contextlib import suppress
from xml.sax.saxutils import escape

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sacrebleu.dataset.wmt_xml import WMTXMLDataset
from support import formats
from support.formats import read
from xopen import xopen

from jaxmt import JaxmtError, limits
from jaxmt.config.data import Source
from jaxmt.data.inputs import parallel_lines, read_lines
from jaxmt.data.sources import read_pairs
from jaxmt.system import storage

PAIRS = [
    ('He said "yes", twice.', "Il a dit « oui » ; deux fois."),
    ("Salt & 1 < 2", "Sel & thé"),
    ("NA", "007"),
]
EN, FR = zip(*PAIRS, strict=True)
TEXT = "".join(line + "\n" for line in FR)
NAMED = {"source": "en", "target": "fr"}
TABLE = {**NAMED, "header": True}
FORMATS = {
    "csv": (formats.table(PAIRS), TABLE),
    "tsv": (formats.table(PAIRS, sep="\t"), {**TABLE, "quoted": True}),
    "jsonl": ("".join(json.dumps({"en": en, "fr": fr}) + "\n" for en, fr in PAIRS), NAMED),
    "parquet": (formats.parquet(PAIRS), {"source": "t.en", "target": "t.fr"}),
    "tmx": (formats.tmx(PAIRS), NAMED),
    "xml": (formats.wmt_xml(EN, A=FR), NAMED),
}


def read_as(key, folder, content, **changes):
    return read(folder, {"file": content}, **{key: "file", **FORMATS[key][1], **changes})


@pytest.mark.parametrize("key", FORMATS)
def test_each_format_gives_the_pairs_plain_compressed_and_as_windows_saves_it(tmp_path, key):
    content = FORMATS[key][0]
    assert read_as(key, tmp_path, content) == PAIRS
    if key != "parquet":
        assert read_as(key, tmp_path, lzma.compress(content.encode())) == PAIRS
        assert read_as(key, tmp_path, content.replace("\n", "\r\n").encode("utf-8-sig")) == PAIRS


@pytest.mark.parametrize(
    "content",
    [
        formats.table(PAIRS, sep=";"),
        "sep=;\n" + formats.table(PAIRS, sep=";"),
        formats.table(PAIRS, quoting=csv.QUOTE_ALL).replace('","', '", "'),
        formats.table(PAIRS, index=True),
        formats.table(PAIRS, lineterminator="\r"),
        "My corpus,\n,\n" + formats.table(PAIRS) + ",\n\n",
        formats.table(PAIRS).replace("\n", ",,\n").replace("en,fr", " EN ,Fr"),
        formats.table([(en.replace(", ", ",\r\n"), fr) for en, fr in PAIRS]),
    ],
    ids=["semicolons", "sep", "all quoted", "index", "cr", "title", "empty columns", "two lines"],
)
def test_a_csv_as_spreadsheets_and_people_write_it(tmp_path, content):
    assert read_as("csv", tmp_path, content) == PAIRS


def test_a_delimiter_is_never_guessed(tmp_path):
    columns = {"header": None, "source": 1, "target": 2}
    assert read_as("csv", tmp_path, formats.table(PAIRS, sep=";", header=False), **columns) == PAIRS
    with pytest.raises(JaxmtError, match="could be separated by ',' or by ';'"):
        read_as("csv", tmp_path, "Yes, sir.;Oui.\nNo, sir.;Non.;\n", **columns)
    assert read_as("csv", tmp_path, "Yes, sir.;Oui.\n", **columns, delimiter=";") == [
        ("Yes, sir.", "Oui.")
    ]


@pytest.mark.parametrize("row", ['"He said ""yes""."\tOui.', '"Yes, sir."\tOui.', '"Yes."\t"Oui."'])
def test_a_spreadsheets_tsv_is_not_read_with_its_quotes(tmp_path, row):
    with pytest.raises(JaxmtError, match=r"quoted as spreadsheets do it: line 1.*quoted: true"):
        read(tmp_path, {"t": row}, tsv="t", source=1, target=2)
    assert read(tmp_path, {"t": row}, tsv="t", source=1, target=2, quoted=False) == [
        tuple(row.split("\t"))
    ]
    assert read(tmp_path, {"t": row + '\n"No," I said.\tNon.'}, tsv="t", source=1, target=2)[
        0
    ] == tuple(row.split("\t"))


@pytest.mark.parametrize(
    "first",
    [
        "en\tfr",
        "English\tAnglais",
        "source_text\ttarget_text",
        "EN-US\tchr",
        "0\t1",
        "English words/sentences\tFrench words/sentences",
        "Title\t\nsrc\ttgt",
    ],
)
def test_an_undeclared_header_is_not_trained_on(tmp_path, first):
    with pytest.raises(JaxmtError, match="looks like a header"):
        read(tmp_path, {"t": f"{first}\na\tb\n"}, tsv="t", source=1, target=2)
    assert len(
        read(tmp_path, {"t": f"{first}\na\tb\n"}, tsv="t", source=1, target=2, header=False)
    ) == 2 + first.count("\n")


@pytest.mark.parametrize(
    "first", ["Hi\tOi", "Go.\tVa !", "No\tNon", "I speak English\tJe parle anglais", "1\t2"]
)
def test_a_short_pair_is_no_header(tmp_path, first):
    assert len(read(tmp_path, {"t": first}, tsv="t", source=1, target=2)) == 1


RECORDS = [{"en": en, "fr": fr} for en, fr in PAIRS]


def json_lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("indent", [None, 2])
def test_a_json_array_is_read(tmp_path, indent, encoding):
    content = "\n" + json.dumps(RECORDS, indent=indent, ensure_ascii=False)
    assert read_as("jsonl", tmp_path, content.encode(encoding)) == PAIRS
    assert read_as("jsonl", tmp_path, gzip.compress(content.encode(encoding))) == PAIRS


def test_the_limit_on_a_line_holds_for_an_arrays_sentences_and_not_for_the_array(tmp_path):
    half = "a" * (limits.LINE_CHARACTERS // 2 + 1)
    assert read_as("jsonl", tmp_path, json.dumps([{"en": half, "fr": half}])) == [(half, half)]
    with pytest.raises(JaxmtError, match="item 1, is over the limit"):
        read_as("jsonl", tmp_path, json.dumps([{"en": half * 2, "fr": "b"}]))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (json.dumps(RECORDS, indent=1)[:-3], r"line 13, column \d+, breaks the file's JSON array"),
        (json_lines(PAIRS), "line 2.*Each line must be one object"),
        (json.dumps([*RECORDS, "Oui."]), "item 4, has no key 'en'. It holds 'Oui.' there"),
        (json.dumps(RECORDS, ensure_ascii=False).encode("cp1252"), "Save it as UTF-8"),
        ("[" * 100_000, "nested too deeply"),
    ],
    ids=["cut short", "an array on each line", "no object", "cp1252", "deep"],
)
def test_a_bad_json_array_is_refused_with_the_place_and_cause(tmp_path, content, message):
    with pytest.raises(JaxmtError, match=message):
        read_as("jsonl", tmp_path, content)


@pytest.mark.parametrize("write", [json_lines, json.dumps])
def test_a_record_that_lacks_a_language_has_an_empty_side(tmp_path, write):
    records = [{"en": "Alone."}, *RECORDS, {"fr": "Seul."}]
    pairs = [("Alone.", ""), *PAIRS, ("", "Seul.")]
    assert read_as("jsonl", tmp_path, write(records)) == pairs
    nested = write([{"t": None}, *({"t": record} for record in records)])
    assert read_as("jsonl", tmp_path, nested, source="t.en", target="t.fr") == [("", ""), *pairs]

    mistyped = Source(jsonl=str(tmp_path / "file"), source="t.en", target="t.fra")
    with pytest.raises(
        JaxmtError, match=r"no key 't\.fra', nor has any other.*Did you mean 't\.fr'"
    ):
        next(read_pairs([mistyped], "train"))


def test_a_key_that_a_parquet_file_lacks_is_refused(tmp_path):
    with pytest.raises(JaxmtError, match=r"no key 't\.fra'\. Did you mean 't\.fr'"):
        read_as("parquet", tmp_path, formats.parquet(PAIRS), target="t.fra")


def test_a_translation_memory_as_translators_tools_export_it(tmp_path):
    red = "<bpt i='1'>&lt;b&gt;</bpt><hi>red</hi><ept i='1'>&lt;/b&gt;</ept>"
    marked = f"<seg>\n  A {red}\n  car<!-- new --></seg>"
    extra = f"<tu><tuv lang='EN'><note>n</note>{marked}</tuv>"
    extra += "<tuv lang='fr'><seg><![CDATA[<Auto>]]></seg></tuv></tu>"
    extra += "<tu><tuv xml:lang='en'><seg>Alone.</seg></tuv></tu>"
    for encoding in "UTF-16", "windows-1252":
        content = formats.tmx(PAIRS, encoding, extra).encode(encoding)
        assert read_as("tmx", tmp_path, content) == [*PAIRS, ("A red car", "<Auto>")]
    with pytest.raises(JaxmtError, match="Its languages are: en-us, fr-fr"):
        read_as("tmx", tmp_path, formats.tmx(PAIRS), target="de")
    with pytest.raises(JaxmtError, match="2 of 3 units lack en or fr"):
        read_as("tmx", tmp_path, formats.tmx(PAIRS).replace("FR-fr", "fra", 2))
    assert read_as(
        "tmx", tmp_path, formats.tmx([("a b", "c")]).replace("a b", "a<ph>&lt;br/&gt;</ph>b")
    ) == [("a b", "c")]
    with pytest.raises(JaxmtError, match="both en-gb and en-us"):
        read_as("tmx", tmp_path, formats.tmx(PAIRS).replace("FR-fr", "en-GB"))


def placeholder(code):
    return f"<ph>{escape(code)}</ph>"


def read_segment(folder, markup):
    content = formats.tmx([("SEGMENT", "Oui.")]).replace("SEGMENT", markup)
    return read_as("tmx", folder, content)[0][0]


SPACE_CODES = [
    *["<w:tab/>", '<w:br w:type="page"/>', "</w:t><w:cr/><w:t>", "<BR>", "</li><li>"],
    *["<text:line-break/>", '<text:s text:c="2"/>', '<mq:ch val="&#9;"/>'],
    *["&nbsp;", "&#160;", "\t", " ", r"\t", r"\r\n", r"{\tab}", r"\line ", r"\~"],
]
OTHER_CODES = [
    *["<sub>", '<font face="Times New Roman">', "<w:proofErr/>", "<pre>", "<s>", "<track>"],
    *["&shy;", "{1}", r"{\b ", r"\pard ", ""],
]


@pytest.mark.parametrize(
    "markup",
    [
        *map(placeholder, SPACE_CODES),
        *(f'<ph type="{kind}"/>' for kind in ("lb", "pb", "cb", "x-tab")),
        '<it pos="begin">&lt;p&gt;</it>',
        ' <ph type="lb"/><ph type="lb"/> ',
    ],
)
def test_a_placeholder_for_a_tab_a_break_or_a_space_is_one_space(tmp_path, markup):
    assert read_segment(tmp_path, f"Price{markup}Total") == "Price Total"


@pytest.mark.parametrize(
    "markup",
    [*map(placeholder, OTHER_CODES), '<bpt i="1" type="bold"/><ept i="1"/>', '<ph type="index"/>'],
)
def test_a_formatting_code_does_not_split_a_word(tmp_path, markup):
    assert read_segment(tmp_path, f"un{markup}locked") == "unlocked"


def test_no_entity_is_loaded(tmp_path):
    (tmp_path / "private").write_text("private")
    doctype = f'<!DOCTYPE tmx [<!ENTITY e SYSTEM "{(tmp_path / "private").as_uri()}">]>'
    with pytest.raises(JaxmtError, match="uses the entity &e;"):
        read_as(
            "tmx",
            tmp_path,
            formats.tmx(PAIRS)
            .replace('<!DOCTYPE tmx SYSTEM "tmx14.dtd">', doctype)
            .replace("NA", "&e;"),
        )


@pytest.mark.parametrize("key", ["tmx", "xml"])
@pytest.mark.parametrize(
    ("damage", "message"),
    [
        ("&#x1F;", r"line \d, holds the character U\+001F, which XML forbids.*Replace it"),
        ("&#11;", r"U\+000B, which XML forbids"),
        ("\x02", r"U\+0002, which XML forbids"),
        ("<![CDATA[\x1f]]>", "control character"),
        ("R&D", "bare & as &amp;"),
        ("this & that", "bare & as &amp;"),
        ("1 < 2", "bare < as &lt;"),
    ],
)
def test_what_xml_forbids_is_named_and_not_blamed_on_the_encoding(tmp_path, key, damage, message):
    with pytest.raises(JaxmtError, match=message) as caught:
        read_as(key, tmp_path, FORMATS[key][0].replace("007", damage))
    assert "check the encoding" not in str(caught.value)


def test_xml_that_is_cut_short_empty_or_in_another_encoding_says_so(tmp_path):
    content = formats.tmx(PAIRS)
    with pytest.raises(JaxmtError, match="ends before its markup does"):
        read_as("tmx", tmp_path, content[: content.index("007")])
    with pytest.raises(JaxmtError, match="is empty"):
        read_as("tmx", tmp_path, "")
    with pytest.raises(JaxmtError, match="check the encoding"):
        read_as("tmx", tmp_path, content.encode("cp1252"))


XLIFF = """<xliff version="1.2" xmlns="urn:oasis:names:tc:xliff:document:1.2"><file><body>
<trans-unit id="1"><source>Yes.</source><target>Oui.</target></trans-unit></body></file></xliff>"""


def iwslt(lines):
    return f'<?xml version="1.0"?>\n<mteval>\n{formats.sgml(lines)}</mteval>\n'


@pytest.mark.parametrize(
    ("key", "content", "message"),
    [
        ("xml", XLIFF, r"is XLIFF.*as TMX.*\{tmx: FILE"),
        ("tmx", '<?xml version="1.0"?>\n' + XLIFF, "is XLIFF"),
        ("xml", iwslt(EN), r"IWSLT.*\{source: FILE, target: FILE\}"),
        ("xml", FORMATS["tmx"][0], r"is a TMX file, where WMT's XML is expected.*\{tmx: "),
        ("tmx", FORMATS["xml"][0], r"is WMT's XML, where TMX is expected.*\{xml: "),
        ("xml", "<book><doc>Yes.</doc></book>", "no segments in WMT's layout"),
    ],
    ids=["xliff", "xliff as tmx", "iwslt", "tmx", "wmt as tmx", "other"],
)
def test_markup_under_another_formats_key_is_named_with_the_remedy(tmp_path, key, content, message):
    with pytest.raises(JaxmtError, match=message):
        read_as(key, tmp_path, content)


def test_iwslts_xml_is_read_as_two_files_and_xliff_is_not_taken_for_text(tmp_path):
    assert read(tmp_path, {"a": iwslt(EN), "b": iwslt(FR)}, source="a", target="b") == PAIRS
    with pytest.raises(JaxmtError, match="is XLIFF"):
        read(tmp_path, {"a": XLIFF}, source="a", target="a")


def test_sgml_gives_its_segments_with_their_bare_signs(tmp_path):
    contents = {
        "a": formats.sgml(EN, "srcset"),
        "b": formats.sgml(FR).replace("&", "&amp;").replace("seg", "SEG"),
    }
    assert read(tmp_path, contents, source="a", target="b") == PAIRS
    with pytest.raises(JaxmtError, match="same documents in the same order"):
        read(tmp_path, {**contents, "b": formats.sgml(FR, document="d2")}, source="a", target="b")
    with pytest.raises(JaxmtError, match="ends before its markup"):
        read(tmp_path, {**contents, "b": formats.sgml(FR)[:-12]}, source="a", target="b")


def test_wmts_xml_gives_what_sacrebleu_reads(tmp_path):
    content = formats.wmt_xml([*EN, "No reference."], A=FR, B=FR[::-1])
    theirs = WMTXMLDataset._unwrap_wmt21_or_later(io.BytesIO(content.encode()))
    assert read_as("xml", tmp_path, content, target="fr:B") == list(
        zip(theirs["src"], theirs["ref:B"], strict=True)
    )
    assert read_lines(tmp_path / "file") == theirs["src"] == list(EN)
    with pytest.raises(JaxmtError, match=r"several texts in 'fr'\. Choose from: fr:A, fr:B"):
        read_as("xml", tmp_path, content)


def wmt_documents(*documents):
    """Write WMT's XML. A document maps each part's start tag to its one segment."""
    content = ""
    for number, parts in enumerate(documents):
        content += f'<doc id="d{number}">'
        for start, text in parts.items():
            content += f'<{start}><p><seg id="1">{text}</seg></p></{start[:3]}>'
        content += "</doc>"
    return f"<dataset>{content}</dataset>"


@pytest.mark.parametrize("translator", ["A", "Z"])
def test_a_reverse_translated_document_gives_whole_pairs(tmp_path, translator):
    forward = {"src lang='en'": "Tea.", "ref lang='fr' translator='A'": "Thé."}
    reverse = {f"src lang='en' translator='{translator}'": "Salt.", "ref lang='fr'": "Sel."}
    content = wmt_documents(forward, reverse)
    pairs = [("Tea.", "Thé."), ("Salt.", "Sel.")]
    assert read_as("xml", tmp_path, content) == pairs
    assert read_as("xml", tmp_path, content, target="fr:A") == pairs
    assert read(tmp_path, {"file": content}, source="file", target="file") == pairs
    assert read_as("xml", tmp_path, wmt_documents(reverse)) == pairs[1:]

    path = tmp_path / "both.xml"
    path.write_text(content, "utf-8")
    assert read_lines(path) == ["Tea.", "Salt."]
    assert parallel_lines(source=path, target=path) == [["Tea.", "Salt."], ["Thé.", "Sel."]]


def test_an_original_goes_with_every_translators_version(tmp_path):
    forward = {
        "src lang='en'": "Tea.",
        "ref lang='fr' translator='A'": "Thé.",
        "ref lang='fr' translator='B'": "Du thé.",
    }
    reverse = {
        "src lang='en' translator='A'": "Salt.",
        "src lang='en' translator='B'": "Some salt.",
        "ref lang='fr'": "Sel.",
    }
    content = wmt_documents(forward, reverse)
    found = read_as("xml", tmp_path, content, source="en:A", target="fr:B")
    assert found == [("Tea.", "Du thé."), ("Salt.", "Sel.")]
    with pytest.raises(JaxmtError, match=r"several texts in 'en'\. Choose from: en:A, en:B"):
        read_as("xml", tmp_path, content, target="fr:B")


@pytest.mark.parametrize("key", ["csv", "tsv", "jsonl", "parquet", "tmx"])
def test_another_format_given_as_text_is_refused_with_its_spelling(tmp_path, key):
    name = "pairs" if key in ("parquet", "tmx") else f"pairs.{key.upper()}"
    with pytest.raises(JaxmtError, match=rf"write \{{{key}: .*{name}, "):
        read(tmp_path, {name: FORMATS[key][0]}, source=name, target=name)


@pytest.mark.parametrize("suffix", ["gz", "GZ", "bz2", "xz", "zst"])
def test_compressed_files_are_written_and_read_whole_or_refused(tmp_path, suffix):
    storage.write_text(path := tmp_path / f"text.{suffix}", TEXT)
    library = {"gz": gzip.open, "bz2": bz2.open, "xz": lzma.open, "zst": xopen}[suffix.lower()]
    with library(path, "rb") as file:
        assert file.read() == TEXT.encode() != path.read_bytes()
    assert read_lines(path) == list(FR)
    path.write_bytes(path.read_bytes()[:-6])
    with pytest.raises(JaxmtError, match="damaged or cut short"):
        read_lines(path)


@pytest.mark.parametrize(
    "start",
    ["<!-- note -->\n" * 60, "x" * 256 + "gustar mucho\n", "<p>Some markup.</p>\n", "1\t2\n"],
)
def test_text_that_resembles_another_format_is_text(tmp_path, start):
    (tmp_path / "text").write_text(start + "Hello\n")
    assert read_lines(tmp_path / "text") == [*start.splitlines(), "Hello"]


def test_nothing_but_sentences_is_taken_for_them(tmp_path):
    (tmp_path / "bare").write_text("\n".join(formats.sgml(FR).splitlines()[1:-1]), "utf-8")
    (tmp_path / "repeated").write_text(
        re.sub(r'seg id="\d"', 'seg id="1"', formats.wmt_xml(EN, A=FR)), "utf-8"
    )
    assert (read_lines(tmp_path / "bare"), read_lines(tmp_path / "repeated")) == (
        list(FR),
        list(EN),
    )
    for name, content in (
        ("a.json", '[\n"Oui."\n]'),
        ("a.ndjson", '{"a": 1}'),
        ("a", "1\t-0.5000\tOui.\n"),
    ):
        (tmp_path / name).write_text(content)
        with pytest.raises(JaxmtError, match=r"is a JSONL file|holds scores"):
            read_lines(tmp_path / name)


def test_rows_that_a_stray_quote_joins_are_pointed_out_and_a_row_has_a_limit(tmp_path, caplog):
    read_as("csv", tmp_path, 'en,fr\n"Hello,Bonjour\nGood,Bien\nA nail of 5",Un clou\n')
    assert "line 2: a quoted cell holds what look like 3 rows" in caplog.text
    assert all(message.startswith(str(tmp_path / "file")) for message in caplog.messages)
    with pytest.raises(JaxmtError, match=r"row at .* line 2, is over the limit"):
        read_as("csv", tmp_path, "en,fr\n" + '"a\nb",' * 300_000)


def test_an_archive_is_refused_as_one(tmp_path):
    (tmp_path / "text").write_text(TEXT)
    with (
        zipfile.ZipFile(tmp_path / "a.zip", "w") as zipped,
        tarfile.open(tmp_path / "a.tar.gz", "w:gz") as tar,
    ):
        zipped.write(tmp_path / "text")
        tar.add(tmp_path / "text")
    for name in "a.zip", "a.tar.gz":
        with pytest.raises(JaxmtError, match="is an archive"):
            read_lines(tmp_path / name)


CELLS = st.text(
    st.characters(exclude_categories=["Cs", "Cc", "Cf", "Z", "M", "Cn"], max_codepoint=0x24F),
    min_size=1,
)


@given(st.lists(st.tuples(CELLS, CELLS), min_size=1, max_size=4))
def test_any_pairs_survive_each_format(tmp_path_factory, pairs):
    written = {"csv": formats.table(pairs), "tsv": formats.table(pairs, sep="\t")}
    for key, content in {
        **written,
        "parquet": formats.parquet(pairs),
        "tmx": formats.tmx(pairs),
    }.items():
        assert read_as(key, tmp_path_factory.getbasetemp(), content) == pairs


EDITS = st.sampled_from(
    [b'"', b"\t", b",", b"\r", b"\n", b"<", b"&", b"\0", b"[" * 3000, b"9" * 5000, b"<seg>", b""]
)


@pytest.mark.parametrize("key", [*FORMATS, "sgml"])
@settings(max_examples=100)
@given(
    st.lists(
        st.tuples(st.integers(0, 5000), st.integers(0, 9), EDITS | st.binary(max_size=4)),
        max_size=3,
    )
)
def test_any_damage_gives_pairs_or_a_jaxmt_error(tmp_path_factory, key, edits):
    content = formats.sgml(FR) if key == "sgml" else FORMATS[key][0]
    content, folder = (
        bytearray(content if key == "parquet" else content.encode()),
        tmp_path_factory.getbasetemp(),
    )
    for place, removed, added in edits:
        content[place % len(content) : place % len(content) + removed] = added
    with suppress(JaxmtError):
        if key == "sgml":
            pairs = read(folder, {"file": bytes(content)}, source="file", target="file")
        else:
            pairs = read_as(key, folder, bytes(content))
        assert all(isinstance(side, str) and "\n" not in side for pair in pairs for side in pair)
