"""Files in each format that jaxmt reads."""

import io
from xml.sax.saxutils import escape

import pandas

from jaxmt.config.data import DataConfig
from jaxmt.data.sources import read_pairs


def read(folder, contents, **source):
    """Writes the files, and reads a source that names them."""
    for name, content in contents.items():
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())

    def locate(value):
        if isinstance(value, list):
            return [*map(locate, value)]
        return str(folder / value) if isinstance(value, str) and value in contents else value

    return list(
        read_pairs(
            DataConfig(train={key: locate(value) for key, value in source.items()}).train, "train"
        )
    )


def table(pairs, **options):
    return pandas.DataFrame(pairs, columns=["en", "fr"]).to_csv(**{"index": False, **options})


def parquet(pairs):
    file = io.BytesIO()
    pandas.DataFrame(
        {"id": range(len(pairs)), "t": [{"en": en, "fr": fr} for en, fr in pairs]}
    ).to_parquet(file)
    return file.getvalue()


def tmx(pairs, declared="UTF-8", extra=""):
    def variant(language, text):
        return f'<tuv xml:lang="{language}"><seg>{escape(text)}</seg></tuv>'

    units = "".join(f"<tu>{variant('FR-fr', fr)}{variant('en-US', en)}</tu>\n" for en, fr in pairs)
    start = f'<?xml version="1.0" encoding="{declared}"?>\n<!DOCTYPE tmx SYSTEM "tmx14.dtd">\n'
    return f'{start}<tmx version="1.4"><header/><body>\n{units}{extra}</body></tmx>\n'


def sgml(lines, kind="refset", document="d1"):
    segments = "".join(f'<seg id="{number}">{line}</seg>\n' for number, line in enumerate(lines, 1))
    body = f'<doc sysid="ref" docid="{document}">\n<p>\n{segments}</p>\n</doc>'
    return f'<{kind} setid="s">\n{body}\n</{kind}>\n'


def wmt_xml(sources, **references):
    def part(tag, attributes, lines):
        segments = "".join(
            f'<seg id="{number}">{escape(line)}</seg>\n' for number, line in enumerate(lines, 1)
        )
        return f"<{tag} {attributes}><p>{segments}</p></{tag}>"

    parts = [
        part("ref", f'lang="fr" translator="{name}"', lines) for name, lines in references.items()
    ]
    document = (
        f"""<doc id="d1" origlang="en">{part("src", 'lang="en"', sources)}{"".join(parts)}</doc>"""
    )
    suite = f"""<doc id="d2" testsuite="x">{part("src", 'lang="en"', ["Not scored."])}</doc>"""
    collection = f'<collection id="c">{document}{suite}</collection>'
    return f'<?xml version="1.0"?>\n<dataset id="s">{collection}</dataset>\n'
