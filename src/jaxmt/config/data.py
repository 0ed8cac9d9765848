"""Settings for where the text comes from and how it is split into tokens."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from jaxmt.config.section import Count, Natural, Section

SPLITS = ("train", "valid", "test")


def _known_encoding(name: str) -> str:
    try:
        "".encode(name)
    except LookupError:
        raise ValueError(f"'{name}' is not an encoding; examples are utf-8, utf-16, cp1252") from None
    return name


class Source(Section):
    """Sentence pairs: two text files, or two columns of one file or dataset."""

    source: str | int
    """A text file. With `tsv`, a column number (from 1) or header name; with `jsonl`, a key
    (`a.b` for a nested one); with `corpus` or `tfds`, a language code."""
    target: str | int
    """The same for the target side."""
    tsv: str | None = None
    """A tab-separated file."""
    jsonl: str | None = None
    """A JSON Lines file."""
    corpus: Literal["multi30k", "generated"] | None = None
    """A corpus that jaxmt knows by name."""
    tfds: str | None = None
    """A TensorFlow Datasets name."""
    split: str | None = None
    """The split of `corpus` or `tfds`, if it is not the one that this source fills."""
    header: bool = False
    """The first row of `tsv` holds column names."""
    encoding: Annotated[str, AfterValidator(_known_encoding)] = "utf-8"
    """The files' text encoding."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        kinds = [kind for kind in ("tsv", "jsonl", "corpus", "tfds") if getattr(self, kind)]
        if len(kinds) > 1:
            raise ValueError(f"give only one of {' and '.join(kinds)}")
        if self.header and not self.tsv:
            raise ValueError("header applies only to a tsv file")
        if self.split and not (self.corpus or self.tfds):
            raise ValueError("split applies only to corpus and tfds")
        for column in (self.source, self.target):
            if isinstance(column, int) and not self.tsv:
                raise ValueError("column numbers need a tsv file: {tsv: FILE, source: 1, target: 2}")
            if isinstance(column, int) and column < 1:
                raise ValueError("columns are numbered from 1")
            if isinstance(column, str) and self.tsv and not self.header:
                raise ValueError(f"to name column '{column}', add header: true; or give its number")
        return self


def _as_sources(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    sides = [value.get("source"), value.get("target")]
    if not all(isinstance(side, list) for side in sides):
        return [value]
    if len(value["source"]) != len(value["target"]):
        raise ValueError("source and target must list the same number of files")
    return [{**value, "source": source, "target": target} for source, target in zip(*sides, strict=True)]


Sources = Annotated[tuple[Source, ...], BeforeValidator(_as_sources)]


class DataConfig(Section):
    train: Annotated[Sources, Field(min_length=1)]
    """A source, or a list of them. A `corpus` or `tfds` source also supplies `valid` and `test`."""
    valid: Sources = ()
    """Without it, validation and test pairs are held out of `train`."""
    test: Sources = ()
    """Translated and scored once, after training."""
    held_out: Count = 1000
    """Source sentences in each held-out set, at most a twentieth of the corpus."""
    max_length: Count = 128
    """Training pairs with more tokens than this on either side, the end token included, are dropped."""
    max_words: Count | None = None
    """The same limit in words between spaces."""
    max_pairs: Count | None = None
    """Train on a fixed random subset of this size. Smaller subsets lie within larger ones."""


class Languages(Section):
    source: str
    target: str


class TokenizerConfig(Section):
    kind: Literal["bpe", "unigram", "words"] = "bpe"
    """SentencePiece subwords shared by both languages, or a shortlist of words for each."""
    vocab_size: Annotated[Natural, Field(ge=4)] = 8000
    """Includes 3 special tokens and, for subwords, 256 bytes."""
    sample_pairs: Count = 500_000
    """Subwords are learnt from at most this many pairs, evenly spread over the corpus."""
    moses: Languages | None = None
    """For `words`: split by Moses' rules for these languages, as in `{source: en, target: fr}`.
    Otherwise words are split at spaces."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.moses and self.kind != "words":
            raise ValueError("moses applies only to kind: words")
        return self
