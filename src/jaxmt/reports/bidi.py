"""The order in which a sentence's words or subwords are shown, when it mixes writing directions.

A browser orders plain text by the Unicode Bidirectional Algorithm (UAX #9). A map has a box for
each word, so it needs that order as numbers. The rules' names below, such as W2, are those of
UAX #9. Explicit embeddings, overrides and isolates are ignored.
"""

import codecs
import re
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

from jaxmt.analysis.words import END, START, Sentence

Run: TypeAlias = "list[int | Run]"
"""The numbers of some labels, in spoken order. A run within a run has the opposite direction."""

WORD_START = "▁"
UNKNOWN = "<unk>"
_BYTE = re.compile(r"<0x([0-9A-F]{2})>")
_MARKS = {"ltr": "\N{LEFT-TO-RIGHT MARK}", "rtl": "\N{RIGHT-TO-LEFT MARK}"}
_OPENERS = {")": "(", "]": "[", "}": "{"}

# One character stands for each class, so that a rule is a regular expression. Neutrals are spaces.
_CLASSES = {
    "L": "L",  # a left-to-right letter
    "R": "R",  # a right-to-left letter
    "AL": "A",  # an Arabic letter
    "EN": "1",  # a European digit
    "AN": "2",  # an Arabic digit
    "ES": "-",  # a plus or minus
    "ET": "%",  # a unit, such as a percent or currency sign
    "CS": ",",  # a separator within a number
    "NSM": "m",  # a combining mark
    "BN": "m",  # an invisible character, such as a joiner
}


class Arrangement(NamedTuple):
    """Where a sentence's labels go."""

    direction: str
    """The whole sentence's: "ltr" or "rtl"."""
    runs: Run
    directions: list[str]
    """Each label's own, which decides on which side its punctuation stands."""

    @property
    def order(self) -> list[int]:
        """The labels' numbers as they stand on one line, from the side where the sentence starts."""
        return _flatten(self.runs)


def sentence_direction(words: Sequence[str]) -> str:
    """Return the direction of most of the words, or in a tie that of the first.

    The first letter alone won't do: a sentence in Arabic may well open with a name in Latin script.
    """
    spoken = [word for word in words if word not in (START, END, UNKNOWN)]
    directions = list(filter(None, map(_letter_direction, spoken)))
    return max(directions, key=directions.count, default="ltr")


def arrange(sentence: Sentence, by_words: bool) -> Arrangement:
    """Arrange a sentence's words or its pieces, as a browser arranges its text."""
    direction = sentence_direction(sentence.words[sentence.first_word :])
    labels = sentence.words if by_words else sentence.pieces
    owners = range(len(labels)) if by_words else sentence.owners
    texts = list(labels) if by_words else _spell(labels)
    for i, owner in enumerate(owners):
        word = sentence.words[owner]
        if owner < sentence.first_word or word in (START, END):
            texts[i] = _MARKS[direction]  # These are not in the text, and must not move any of it.
        elif labels[i] == UNKNOWN:
            texts[i] = "\N{REPLACEMENT CHARACTER}" if word == UNKNOWN else word

    line = ""
    spans = []
    for i, text in enumerate(texts):
        if i and owners[i] != owners[i - 1]:
            line += " "
        spans.append(range(len(line), len(line) + len(text)))
        line += text
    levels = _levels(line, direction)

    directions = []
    for label, span in zip(labels, spans, strict=True):
        is_turned = any(levels[place] % 2 for place in span)
        directions.append(_letter_direction(label) or ("rtl" if is_turned else "ltr"))
    anchors = _anchors(line, spans)
    runs = _nest(list(range(len(labels))), anchors, levels, level=int(direction == "rtl"))
    return Arrangement(direction, runs, directions)


def arrange_labels(labels: Sequence[str]) -> Arrangement:
    """Arrange the labels of a stored map, which doesn't say whether they are words or pieces."""
    are_pieces = any(label.startswith(WORD_START) for label in labels)
    words: list[str] = []
    owners = []
    for label, text in zip(labels, _spell(labels), strict=True):
        continues = are_pieces and not label.startswith(WORD_START) and label != END
        if not (words and continues):
            words.append("")
        words[-1] += text
        owners.append(len(words) - 1)
    return arrange(Sentence([], list(labels), words, owners), by_words=False)


def _letter_direction(text: str) -> str | None:
    """Return the direction of the first letter. Numbers and punctuation have none."""
    for character in text:
        kind = unicodedata.bidirectional(character)
        if kind in ("L", "R", "AL"):
            return "ltr" if kind == "L" else "rtl"
    return None


def _spell(pieces: Sequence[str]) -> list[str]:
    """Return each piece's text. A character that is spelt in bytes belongs to the last of them."""
    decoder = codecs.getincrementaldecoder("utf-8")("replace")
    texts = []
    for piece in pieces:
        byte = _BYTE.fullmatch(piece)
        encoded = bytes.fromhex(byte[1]) if byte else piece.replace(WORD_START, "").encode()
        texts.append(decoder.decode(encoded))
    return texts


def _anchors(line: str, spans: Sequence[range]) -> list[int]:
    """Return the character that places each label: its first letter or digit, if it has one."""
    anchors = []
    anchor = len(line) - 1
    for span in reversed(spans):
        if span:  # Otherwise it is a lone ▁ or a leading byte, and stays with the next piece.
            anchor = next((place for place in span if line[place].isalnum()), span[0])
        anchors.append(anchor)
    return anchors[::-1]


def _levels(line: str, direction: str) -> list[int]:
    """Return each character's embedding level. Odd levels run from the right."""
    base = "R" if direction == "rtl" else "L"
    classes = "".join(_CLASSES.get(unicodedata.bidirectional(each), " ") for each in line)
    classes = _resolve_numbers(base + classes + base)[1:-1]
    classes = _resolve_brackets(line, classes, base)
    classes = _resolve_neutrals(base + classes + base)[1:-1]
    level_of = {"L": 2, "R": 1} if base == "R" else {"L": 0, "R": 1}
    return [level_of.get(each, 2) for each in classes]  # I1 and I2


def _resolve_numbers(classes: str) -> str:
    """Join separators and units to their numbers, by rules W1 to W7."""
    classes = re.sub(r"(.)m+", lambda found: found[1] * len(found[0]), classes)  # W1
    classes = re.sub(r"A[^LR]*", lambda found: found[0].replace("1", "2"), classes)  # W2
    classes = classes.replace("A", "R")  # W3
    classes = re.sub(r"(?<=1)[-,](?=1)", "1", classes)  # W4
    classes = re.sub(r"(?<=2),(?=2)", "2", classes)
    classes = re.sub(r"%+(?=1)|(?<=1)%+", lambda found: "1" * len(found[0]), classes)  # W5
    classes = re.sub(r"[-,%]", " ", classes)  # W6
    return re.sub(r"L[^R]*", lambda found: found[0].replace("1", "L"), classes)  # W7


def _strong(classes: str) -> str:
    """Return the classes as neutrals see them: a number acts as a right-to-left letter."""
    return re.sub("[12]", "R", classes)


def _resolve_brackets(line: str, classes: str, base: str) -> str:
    """Give both brackets of a pair one direction, by rule N0."""
    pairs = []
    opened: list[int] = []
    for place, character in enumerate(line):
        if character in _OPENERS.values():
            opened.append(place)
        elif character in _OPENERS:
            matching = [start for start in opened if line[start] == _OPENERS[character]]
            if matching:
                pairs.append((matching[-1], place))
                del opened[opened.index(matching[-1]) :]

    for start, end in sorted(pairs):
        inside = _strong(classes[start:end]).strip()
        if inside:
            before = _strong(base + classes[:start]).rstrip()[-1]
            side = base if base in inside else before
            classes = classes[:start] + side + classes[start + 1 : end] + side + classes[end + 1 :]
    return classes


def _resolve_neutrals(classes: str) -> str:
    """Give neutrals their neighbours' direction, or else the sentence's, by rules N1 and N2."""
    strong = _strong(classes)

    def resolved(neutrals: re.Match[str]) -> str:
        before = strong[neutrals.start() - 1]
        after = strong[neutrals.end()]
        return (before if before == after else classes[0]) * len(neutrals[0])

    return re.sub(" +", resolved, classes)


def _nest(labels: list[int], anchors: list[int], levels: list[int], level: int) -> Run:
    """Group the labels that no character of this level separates into runs of the next level."""
    groups = [[labels[0]]]
    for label in labels[1:]:
        between = levels[anchors[label - 1] : anchors[label] + 1]
        if min(between) > level:
            groups[-1].append(label)
        else:
            groups.append([label])
    return [
        each[0] if len(each) == 1 else _nest(each, anchors, levels, level + 1) for each in groups
    ]


def _flatten(run: Run) -> list[int]:
    """Return a run's labels from the side where it starts, by rule L2."""
    order = []
    for item in run:
        order += [item] if isinstance(item, int) else _flatten(item)[::-1]
    return order
