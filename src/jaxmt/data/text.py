"""What jaxmt knows about a line of text, whichever file it came from."""

import re
import unicodedata
from collections.abc import Iterable, Sized

from jaxmt.errors import JaxmtError

BOM = "\ufeff"
CONTROL = re.compile("[\0-\x1f\x7f-\x9f\ufffd]")
"""Control characters, and the mark of a broken one."""
_VISIBLE = re.compile(
    "[^\\s\0-\x1f\x7f-\x9f\xad\u034f\u061c\u115f\u1160\u180b-\u180f\u200b-\u200f\u202a-\u202e\u2060-\u206f"
    "\u3164\ufe00-\ufe0f\u2800\ufeff\uffa0\U000e0000-\U000e01ef]"
)
_LINE_BREAK = re.compile("[\n\r\v\f\x1c-\x1e\x85\u2028\u2029]")


def one_line(text: str) -> str:
    """This changes only space, so sacreBLEU scores the result as it does the text."""
    return _LINE_BREAK.sub(" ", text).strip()


def clean(text: str) -> str:
    """One line, in composed form, without a BOM or surrounding space."""
    return unicodedata.normalize("NFC", one_line(text.replace(BOM, "")))


def has_text(line: str) -> bool:
    """Whether a reader would see anything. Direction marks and zero-width spaces don't show."""
    return _VISIBLE.search(line) is not None


def has_surrogates(text: str) -> bool:
    return text.encode(errors="replace").decode() != text


def require_parallel(**named: Sized) -> None:
    if len({len(lines) for lines in named.values()}) > 1:
        raise unequal_lengths((name, len(lines)) for name, lines in named.items())


def unequal_lengths(counts: Iterable[tuple[str, int]]) -> JaxmtError:
    sizes = ", but ".join(f"{name} has {count} lines" for name, count in counts)
    return JaxmtError(
        f"{sizes}. Line n of each must belong to the same sentence, and only LF ends a line."
    )
