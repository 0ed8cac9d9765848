"""Settings for where the text comes from and how it is split into tokens."""

import re
import unicodedata
from functools import partial
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from jaxmt.config.choice import Choice
from jaxmt.config.section import Count, Natural, Positive, Rate, Section
from jaxmt.part import Frozen

SPLITS = ("train", "valid", "test")
FILE_KINDS = ("tsv", "csv", "jsonl", "parquet", "tmx", "xml")
NAMED_KINDS = ("corpus", "tfds", "sacrebleu")
_TABLES = ("tsv", "csv")
_APPLIES_TO = {
    "header": _TABLES,
    "quoted": ("tsv",),
    "delimiter": ("csv",),
    "split": ("corpus", "tfds"),
    "more_targets": ("text", *FILE_KINDS),
    "encoding": ("text", *_TABLES, "jsonl", *NAMED_KINDS),
}


def _known_encoding(name: str) -> str:
    try:
        "".encode(name)
    except (LookupError, ValueError):
        raise ValueError(
            f"'{name}' is not an encoding; examples are utf-8, utf-16, cp1252"
        ) from None
    return name


EncodingName = Annotated[str, AfterValidator(_known_encoding)]


class Encodings(Section):
    source: EncodingName = "utf-8"
    target: EncodingName = "utf-8"


def _for_both(encoding: Any) -> Any:
    return {"source": encoding, "target": encoding} if isinstance(encoding, str) else encoding


class Source(Section):
    """Sentence pairs: two text files, or two columns of one file or dataset."""

    source: str | int
    """A text or SGML file. With `tsv` or `csv`, a column number (from 1) or header name; with `jsonl` or `parquet`,
    a key (`a.b` for a nested one); with `tmx`, `xml`, `corpus`, `tfds` or `sacrebleu`, a language code."""
    target: str | int
    """The same for the target side. In a test set, a list beside one `source` gives several references."""
    more_targets: tuple[str | int, ...] = ()
    """The references after the first, if they are not listed under `target`."""
    tsv: str | None = None
    """A tab-separated file."""
    csv: str | None = None
    """A CSV file."""
    jsonl: str | None = None
    """A JSON Lines file, or one JSON array."""
    parquet: str | None = None
    """A Parquet file."""
    tmx: str | None = None
    """A translation memory."""
    xml: str | None = None
    """A test set in WMT's XML format. Of several references, `target: de:A` chooses translator A's."""
    corpus: Literal["multi30k", "multi30k-tokenized", "chren", "generated"] | None = None
    """A corpus that jaxmt knows by name."""
    tfds: str | None = None
    """A TensorFlow Datasets name."""
    sacrebleu: str | None = None
    """One of sacreBLEU's test sets, such as `wmt14/full`, with all its references."""
    split: str | None = None
    """The split of `corpus` or `tfds`, if it is not the one that this source fills."""
    header: bool | None = None
    """Whether `tsv` or `csv` has a row of column names. Unset, it has none, and one that looks like it is refused."""
    quoted: bool | None = None
    """Whether `tsv` has a spreadsheet's quoting. Unset, quotes are text, and a file that looks quoted is refused."""
    delimiter: Annotated[str, Field(pattern='^[^"\\r\\n ]$')] | None = None
    """Of `csv`, if it is not the comma, semicolon or tab that its first rows show."""
    encoding: Annotated[Encodings, BeforeValidator(_for_both)] = Encodings()
    """The text encoding, or one for each of two files, as in `{source: utf-8, target: cp1252}`."""
    weight: Annotated[Positive, Field(le=1000)] = 1
    """How often an epoch holds each pair. At 0.1, the pairs take turns, and each is in one epoch of ten."""
    tag: (
        Annotated[
            str,
            Field(pattern=r"^[^\s▁]+$", max_length=50),
            AfterValidator(partial(unicodedata.normalize, "NFC")),
        ]
        | None
    ) = None
    """A word put before each source sentence, such as `<bt>` for back-translations. It is learnt as one token."""
    as_is: bool = False
    """Take this source even if it looks like a mistake: equal sides, swapped languages, or subwords."""

    @property
    def kind(self) -> str:
        return next((kind for kind in (*FILE_KINDS, *NAMED_KINDS) if getattr(self, kind)), "text")

    @property
    def files(self) -> list[str]:
        if self.kind == "text":
            return [str(each) for each in (self.source, self.target, *self.more_targets)]
        return [getattr(self, self.kind)] if self.kind in FILE_KINDS else []

    @model_validator(mode="after")
    def _check(self) -> Self:
        kinds = [kind for kind in (*FILE_KINDS, *NAMED_KINDS) if getattr(self, kind)]
        if len(kinds) > 1:
            raise ValueError(f"give only one of {' and '.join(kinds)}")
        for key, fitting in _APPLIES_TO.items():
            if (
                getattr(self, key) not in (None, False, (), Encodings())
                and self.kind not in fitting
            ):
                raise ValueError(f"{key} does not apply to a {self.kind} source")
        if self.encoding.source != self.encoding.target and self.kind != "text":
            raise ValueError("one file has one encoding: give just its name")
        for column in (self.source, self.target, *self.more_targets):
            if isinstance(column, int) and self.kind not in _TABLES:
                raise ValueError(
                    "column numbers need a tsv or csv file: {tsv: FILE, source: 1, target: 2}"
                )
            if isinstance(column, int) and not 1 <= column <= 100_000:
                raise ValueError("columns are numbered from 1")
            if isinstance(column, str) and self.kind in _TABLES and not self.header:
                raise ValueError(f"to name column '{column}', add header: true; or give its number")
        return self


def _as_sources(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [
            source
            for each in value
            for source in (_as_sources(each) if isinstance(each, dict) else [each])
        ]
    if not isinstance(value, dict):
        return value
    sides: list[Any] = [value.get("source"), value.get("target")]
    if isinstance(sides[1], list) and sides[1] and not isinstance(sides[0], list):
        return [{**value, "target": sides[1][0], "more_targets": sides[1][1:]}]
    if not all(isinstance(side, list) for side in sides):
        return [value]
    if len(value["source"]) != len(value["target"]):
        raise ValueError("source and target must list the same number of files")
    return [
        {**value, "source": source, "target": target} for source, target in zip(*sides, strict=True)
    ]


Sources = Annotated[tuple[Source, ...], BeforeValidator(_as_sources)]


def _test_name(name: Any) -> str:
    if str(name) in SPLITS or not re.fullmatch(r"\w[\w.-]{0,63}", str(name)):
        raise ValueError(
            "a test set's name is up to 64 letters, digits, dots and dashes, and not train, valid or test"
        )
    return str(name)


NamedSources = dict[
    Annotated[str, BeforeValidator(_test_name)], Annotated[Sources, Field(min_length=1)]
]


class DataConfig(Section):
    train: Sources
    """A source, or a list of them. A `corpus` or `tfds` source also supplies `valid` and `test`."""
    valid: Sources = ()
    """Without it, validation and test pairs are held out of `train`."""
    test: Sources = ()
    """Translated and scored once, after training."""
    tests: Annotated[NamedSources, AfterValidator(Frozen)] = Frozen()
    """More test sets by name, each scored by itself. They can be added to a finished run."""
    held_out: Count = 1000
    """Source sentences in each held-out set, at most a twentieth of the corpus."""
    max_length: Count = 128
    """Training pairs with more tokens than this on either side, the end token included, are dropped."""
    max_words: Count | None = None
    """The same limit in words between spaces."""
    max_dropped: Annotated[float, Field(ge=0, le=1)] = 0.5
    """A new run is refused if more than this share of the training pairs is too long or empty."""
    max_pairs: Count | None = None
    """Train, and learn the tokenizer, on a fixed random subset of this size. Smaller subsets lie within larger ones."""
    subword_sampling: Rate = 0.0
    """Train on varied segmentations: BPE-dropout with this probability, or for `unigram` sampling with this α."""
    segmentations: Annotated[Count, Field(le=256)] = 16
    """With `subword_sampling`: how many are drawn for each pair."""

    @property
    def splits(self) -> dict[str, Sources]:
        return {**{split: getattr(self, split) for split in SPLITS}, **self.tests}

    @model_validator(mode="after")
    def _check(self) -> Self:
        for name, sources in self.splits.items():
            if name != "train" and any(source.weight != 1 for source in sources):
                raise ValueError("a weight applies only to a source under data.train")
            if name in ("train", "valid") and any(source.more_targets for source in sources):
                raise ValueError(
                    f"only a test set can have several references: give data.{name} one target"
                )
        return self


def config_key(split: str) -> str:
    return f"data.{split}" if split in SPLITS else f"data.tests.{split}"


class Languages(Section):
    source: str
    target: str


class TokenizerConfig(Section):
    kind: Choice = Choice("bpe")
    """SentencePiece subwords shared by both languages, `bpe` or `unigram`; `words`, a shortlist for each language;
    `imported`, which `jaxmt import` sets; or a registered name."""
    prefix: str = ""
    """For `imported`: the text before every source, as `jaxmt import --prefix` gave it."""
    pinned: str | None = None
    """A run, or a SentencePiece model's file, whose tokenizer is used in place of learning one."""
    vocab_size: Annotated[Natural, Field(ge=4)] = 8000
    """Includes 3 special tokens and, for subwords, 256 bytes."""
    sample_pairs: Count = 500_000
    """Subwords are learnt from at most this many pairs, evenly spread over the corpus."""
    moses: Languages | None = None
    """For `words`: split by Moses' rules for these languages, as in `{source: en, target: fr}`.
    Otherwise words are split at spaces."""

    @property
    def is_sentencepiece(self) -> bool:
        return self.kind.name in ("bpe", "unigram")

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.moses and self.kind.name != "words":
            raise ValueError("moses applies only to kind: words")
        if self.prefix and self.kind.name != "imported":
            raise ValueError(
                "prefix applies only to kind: imported. Set it to '', and give your source a `tag`"
            )
        return self
