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

DirectionalRun: TypeAlias = "list[int | DirectionalRun]"
"""This lists label numbers in spoken order. A nested list has the opposite direction."""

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
    """An arrangement says where a sentence's labels go.

    Attributes:
        direction: The whole sentence's direction, "ltr" or "rtl".
        runs: The labels' numbers, nested wherever the direction changes.
        directions: Each label's direction, which decides on which side its punctuation stands.
    """

    direction: str
    runs: DirectionalRun
    directions: list[str]

    @property
    def order(self) -> list[int]:
        """Return the labels' numbers along one line, from the side where the sentence starts."""
        return _flatten(self.runs)


def sentence_direction(words: Sequence[str]) -> str:
    """Return the direction of most of the words, or in a tie that of the first.

    The first letter alone won't do: a sentence in Arabic may well open with a name in Latin script.
    """
    spoken = [word for word in words if word not in (START, END, UNKNOWN)]
    by_word = [_letter_direction(word) for word in spoken]
    directions = [direction for direction in by_word if direction is not None]
    return max(directions, key=directions.count, default="ltr")


def arrange(sentence: Sentence, by_words: bool) -> Arrangement:
    """Arrange a sentence's words or its pieces, as a browser arranges its text."""
    direction = sentence_direction(sentence.words[sentence.first_word :])
    labels = sentence.words if by_words else sentence.pieces
    word_ids = range(len(labels)) if by_words else sentence.word_ids

    texts = list(labels) if by_words else _decode_pieces(labels)
    for i, word_id in enumerate(word_ids):
        word = sentence.words[word_id]
        if word_id < sentence.first_word or word in (START, END):
            texts[i] = _MARKS[direction]  # These are not in the text, and must not move any of it.
        elif labels[i] == UNKNOWN:
            texts[i] = "\N{REPLACEMENT CHARACTER}" if word == UNKNOWN else word
    line, spans = _join_labels(texts, word_ids)
    levels = _levels(line, direction)

    directions = []
    for label, span in zip(labels, spans, strict=True):
        label_direction = _letter_direction(label)
        if label_direction is None:
            has_odd_level = any(levels[position] % 2 for position in span)
            label_direction = "rtl" if has_odd_level else "ltr"
        directions.append(label_direction)

    base_level = 1 if direction == "rtl" else 0
    runs = _nest(list(range(len(labels))), _anchors(line, spans), levels, base_level)
    return Arrangement(direction, runs, directions)


def arrange_labels(labels: Sequence[str]) -> Arrangement:
    """Arrange the labels of a stored map, which doesn't say whether they are words or pieces."""
    are_pieces = any(label.startswith(WORD_START) for label in labels)
    words: list[str] = []
    word_ids = []
    for label, text in zip(labels, _decode_pieces(labels), strict=True):
        continues_word = are_pieces and not label.startswith(WORD_START) and label != END
        if words and continues_word:
            words[-1] += text
        else:
            words.append(text)
        word_ids.append(len(words) - 1)
    sentence = Sentence(ids=[], pieces=list(labels), words=words, word_ids=word_ids)
    return arrange(sentence, by_words=False)


def _join_labels(texts: Sequence[str], word_ids: Sequence[int]) -> tuple[str, list[range]]:
    """Return the labels as one line with a space between words, and each label's span in it."""
    line = ""
    spans = []
    for i, text in enumerate(texts):
        if i > 0 and word_ids[i] != word_ids[i - 1]:
            line += " "
        spans.append(range(len(line), len(line) + len(text)))
        line += text
    return line, spans


def _letter_direction(text: str) -> str | None:
    """Return the direction of the first letter. Numbers and punctuation have none."""
    for character in text:
        kind = unicodedata.bidirectional(character)
        if kind in ("L", "R", "AL"):
            return "ltr" if kind == "L" else "rtl"
    return None


def _decode_pieces(pieces: Sequence[str]) -> list[str]:
    """Return each piece's text. A character that is split into bytes belongs to the last byte."""
    decoder = codecs.getincrementaldecoder("utf-8")("replace")
    texts = []
    for piece in pieces:
        byte = _BYTE.fullmatch(piece)
        encoded = bytes.fromhex(byte[1]) if byte else piece.replace(WORD_START, "").encode()
        texts.append(decoder.decode(encoded))
    return texts


def _anchors(line: str, spans: Sequence[range]) -> list[int]:
    """Return the position that places each label: that of its first letter or digit, if any."""
    anchors = []
    anchor = len(line) - 1
    for span in reversed(spans):
        if span:  # Otherwise it is a lone ▁ or a leading byte, and stays with the next piece.
            alphanumeric = [position for position in span if line[position].isalnum()]
            anchor = alphanumeric[0] if alphanumeric else span[0]
        anchors.append(anchor)
    return anchors[::-1]


def _levels(line: str, direction: str) -> list[int]:
    """Return each character's embedding level. Odd levels run from the right."""
    base = "R" if direction == "rtl" else "L"
    classes = "".join(_CLASSES.get(unicodedata.bidirectional(each), " ") for each in line)
    # Rules that look at neighbours see the direction of the sentence at both ends.
    classes = _resolve_numbers(base + classes + base)[1:-1]
    classes = _resolve_brackets(line, classes, base)
    classes = _resolve_neutrals(base + classes + base)[1:-1]
    level_of = {"L": 2, "R": 1} if base == "R" else {"L": 0, "R": 1}
    return [level_of.get(each, 2) for each in classes]  # I1 and I2


def _resolve_numbers(classes: str) -> str:
    """Join separators and units to their numbers, by rules W1 to W7."""
    classes = re.sub(r"(.)m+", lambda match: match[1] * len(match[0]), classes)  # W1
    classes = re.sub(r"A[^LR]*", lambda match: match[0].replace("1", "2"), classes)  # W2
    classes = classes.replace("A", "R")  # W3
    classes = re.sub(r"(?<=1)[-,](?=1)", "1", classes)  # W4
    classes = re.sub(r"(?<=2),(?=2)", "2", classes)
    classes = re.sub(r"%+(?=1)|(?<=1)%+", lambda match: "1" * len(match[0]), classes)  # W5
    classes = re.sub(r"[-,%]", " ", classes)  # W6
    return re.sub(r"L[^R]*", lambda match: match[0].replace("1", "L"), classes)  # W7


def _strong(classes: str) -> str:
    """Return the classes as neutrals see them: a number acts as a right-to-left letter."""
    return re.sub("[12]", "R", classes)


def _bracket_pairs(line: str) -> list[tuple[int, int]]:
    """Return the positions of each pair of matching brackets, in order of opening."""
    pairs = []
    opened: list[int] = []
    for position, character in enumerate(line):
        if character in _OPENERS.values():
            opened.append(position)
        elif character in _OPENERS:
            matching = [start for start in opened if line[start] == _OPENERS[character]]
            if matching:
                pairs.append((matching[-1], position))
                del opened[opened.index(matching[-1]) :]
    return sorted(pairs)


def _resolve_brackets(line: str, classes: str, base: str) -> str:
    """Give both brackets of a pair one direction, by rule N0."""
    for start, end in _bracket_pairs(line):
        inside = _strong(classes[start:end]).strip()
        if inside:
            before = _strong(base + classes[:start]).rstrip()[-1]
            side = base if base in inside else before
            classes = classes[:start] + side + classes[start + 1 : end] + side + classes[end + 1 :]
    return classes


def _resolve_neutrals(classes: str) -> str:
    """Give neutrals their neighbours' direction, or else the sentence's, by rules N1 and N2."""
    base = classes[0]
    strong = _strong(classes)

    def resolve(neutrals: re.Match[str]) -> str:
        before = strong[neutrals.start() - 1]
        after = strong[neutrals.end()]
        resolved_class = before if before == after else base
        return resolved_class * len(neutrals[0])

    return re.sub(" +", resolve, classes)


def _nest(labels: list[int], anchors: list[int], levels: list[int], level: int) -> DirectionalRun:
    """Group the labels that no character of this level separates into runs of the next level."""
    groups = [[labels[0]]]
    for label in labels[1:]:
        between = levels[anchors[label - 1] : anchors[label] + 1]
        if min(between) > level:
            groups[-1].append(label)
        else:
            groups.append([label])
    run: DirectionalRun = []
    for group in groups:
        if len(group) == 1:
            run.append(group[0])
        else:
            run.append(_nest(group, anchors, levels, level + 1))
    return run


def _flatten(run: DirectionalRun) -> list[int]:
    """Return a run's labels from the side where it starts, by rule L2."""
    order = []
    for item in run:
        if isinstance(item, int):
            order.append(item)
        else:
            order.extend(reversed(_flatten(item)))
    return order
