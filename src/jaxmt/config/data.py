"""Defines the settings for where the text comes from and how it is split into tokens."""

import re
import unicodedata
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PlainValidator,
    SerializeAsAny,
    model_validator,
)

from jaxmt.config.choice import Choice
from jaxmt.config.languages import Direction, Language, LanguagePair, language_token
from jaxmt.config.section import Count, Natural, Positive, Rate, Section
from jaxmt.config.teachers import TranslatedBy
from jaxmt.part import Frozen

SPLITS = ("train", "valid", "test")
FILE_KINDS = ("tsv", "csv", "jsonl", "parquet", "tmx", "xml")
"""A source of these kinds names one file that holds both sides."""
NAMED_KINDS = ("corpus", "tfds", "sacrebleu")
"""A source of these kinds names a dataset."""
SOURCE_KINDS = (*FILE_KINDS, *NAMED_KINDS)
"""A source that has none of these keys is a pair of text files, and its kind is `text`."""
KINDS_WITH_LANGUAGES = (*NAMED_KINDS, "tmx", "xml")
"""In a source of these kinds, `source` and `target` are language codes."""

_TABLE_KINDS = ("tsv", "csv")
_APPLIES_TO = {
    "header": _TABLE_KINDS,
    "quoted": ("tsv",),
    "delimiter": ("csv",),
    "split": ("corpus", "tfds"),
    "more_targets": ("text", *FILE_KINDS),
    "encoding": ("text", *_TABLE_KINDS, "jsonl", *NAMED_KINDS),
}
"""Lists the kinds of source that each of these keys applies to."""
_MAX_COLUMN = 100_000


def _require_known_encoding(name: str) -> str:
    try:
        "".encode(name)
    except (LookupError, ValueError):
        raise ValueError(
            f"'{name}' is not an encoding; examples are utf-8, utf-16, cp1252"
        ) from None
    return name


EncodingName = Annotated[str, AfterValidator(_require_known_encoding)]


class Encodings(Section):
    """Holds the text encoding of each side."""

    source: EncodingName = "utf-8"
    target: EncodingName = "utf-8"


def _for_both_sides(encoding: object) -> object:
    """Let a single name stand for the encoding of both sides."""
    if isinstance(encoding, str):
        return {"source": encoding, "target": encoding}
    return encoding


Tag = Annotated[
    str,
    Field(pattern=r"^[^\s▁]+$", max_length=50),
    AfterValidator(partial(unicodedata.normalize, "NFC")),
]


def _parse_side(value: object) -> str | int | TranslatedBy:
    """Return the value of `source` or `target`. A union would report a fault once for each type."""
    if isinstance(value, str | int | TranslatedBy) and not isinstance(value, bool):
        return value
    if isinstance(value, Mapping) and "translated_by" in value:
        return TranslatedBy.model_validate(value)
    raise ValueError("give a file, a column, a language or {translated_by: ...}")


SourceSide = Annotated[SerializeAsAny[str | int | TranslatedBy], PlainValidator(_parse_side)]


class Source(Section):
    """Names sentence pairs: two text files, or two columns of one file or dataset."""

    source: SourceSide
    """Names the source side: a text or SGML file. With `tsv` or `csv`, it is a column's number
    (from 1) or header name. With `jsonl` or `parquet`, it is a key (`a.b` for a nested one). With
    `tmx`, `xml`, `corpus`, `tfds` or `sacrebleu`, it is a language code. In training, either side
    may be `{translated_by: RUN}`: that model's translations of the other side."""
    target: SourceSide
    """Names the target side in the same way. In a test set, a list beside one `source` gives
    several references."""
    more_targets: tuple[str | int, ...] = ()
    """Lists the references after the first, if they are not listed under `target`."""
    tsv: str | None = None
    """Names a tab-separated file."""
    csv: str | None = None
    """Names a CSV file."""
    jsonl: str | None = None
    """Names a JSON Lines file, or a file with one JSON array."""
    parquet: str | None = None
    """Names a Parquet file."""
    tmx: str | None = None
    """Names a translation memory."""
    xml: str | None = None
    """Names a test set in WMT's XML format. If it has several references, `target: de:A` chooses
    translator A's."""
    corpus: (
        Literal["multi30k", "multi30k-tokenized", "chren", "americasnlp2021", "generated"] | None
    ) = None
    """Names a corpus that jaxmt knows."""
    tfds: str | None = None
    """Names a dataset of TensorFlow Datasets."""
    sacrebleu: str | None = None
    """Names one of sacreBLEU's test sets, such as `wmt14/full`. All its references are used."""
    split: str | None = None
    """Chooses the split of `corpus` or `tfds`, if it is not the one that this source fills."""
    header: bool | None = None
    """Says whether `tsv` or `csv` starts with a row of column names. If unset, it has no such row,
    and a first row that looks like one is refused."""
    quoted: bool | None = None
    """Says whether `tsv` has a spreadsheet's quoting. If unset, quotes are text, and a file that
    looks quoted is refused."""
    delimiter: Annotated[str, Field(pattern='^[^"\\r\\n ]$')] | None = None
    """Sets the delimiter of `csv`. By default it is the comma, semicolon or tab that the first rows
    show."""
    encoding: Annotated[Encodings, BeforeValidator(_for_both_sides)] = Encodings()
    """Sets the text encoding. Two files can each have one: `{source: utf-8, target: cp1252}`."""
    languages: LanguagePair | None = None
    """Names the languages of `source` and `target`, as in `[es, gn]`. By default they are the codes
    that `tmx`, `xml`, `corpus`, `tfds` or `sacrebleu` is given."""
    both_directions: bool = False
    """Adds the reverse of each pair. It needs the languages."""
    weight: Annotated[Positive, Field(le=1000)] = 1
    """Sets how often an epoch holds each pair. At 0.1, the pairs take turns, and each is in one
    epoch of ten."""
    tag: Tag | None = None
    """Puts a word before each source sentence, such as `<bt>` for back-translations. It is learnt
    as one token."""
    as_is: bool = False
    """Accepts this source even if it looks like a mistake: equal sides, swapped languages, or text
    that is already split into subwords."""

    @property
    def kind(self) -> str:
        """Return the key that names the data, such as `tsv`, or `text` for two text files."""
        kinds = self._kinds_set()
        return kinds[0] if kinds else "text"

    @property
    def files(self) -> list[str]:
        """Return the paths of the source's files. A named dataset has none."""
        files = []
        if self.kind == "text":
            files = [str(side) for side in self.sides]
        if self.kind in FILE_KINDS:
            files = [getattr(self, self.kind)]
        if self.translated and self.translated.file:
            files.append(self.translated.file)
        return files

    @property
    def direction(self) -> Direction | None:
        """Return the languages that `languages` or the format names, or None if neither does."""
        if self.languages:
            return Direction(*self.languages)
        if self.kind not in KINDS_WITH_LANGUAGES or self.translated:
            return None
        target_language = str(self.target).partition(":")[0]  # `de:A` also names a translator.
        return Direction(str(self.source), target_language)

    @property
    def directions(self) -> list[Direction]:
        """Return the source's direction if it names one, and with `both_directions` the reverse."""
        direction = self.direction
        if direction is None:
            return []
        return [direction, direction.reversed()] if self.both_directions else [direction]

    @property
    def translated(self) -> TranslatedBy | None:
        """Return the side that a model writes, or None if both sides are given."""
        for side in (self.source, self.target):
            if isinstance(side, TranslatedBy):
                return side
        return None

    @property
    def teacher_direction(self) -> Direction | None:
        """Return the direction in which the teacher translates, if the languages are named."""
        direction = self.direction
        if direction and isinstance(self.source, TranslatedBy):
            return direction.reversed()
        return direction

    def only_in(self, direction: Direction) -> Self:
        """Return a copy of a source with `both_directions` that has just one of the two."""
        update: dict[str, object] = {"both_directions": False}
        if direction != self.direction:
            encoding = Encodings(source=self.encoding.target, target=self.encoding.source)
            update |= {"source": self.target, "target": self.source, "encoding": encoding}
            update["languages"] = tuple(direction)
        return self.model_copy(update=update)

    def with_translations(self, teacher: str | Path, file: str | Path) -> Self:
        """Return a copy that names its teacher's run folder, and the file of translations."""
        assert self.translated
        side = "source" if isinstance(self.source, TranslatedBy) else "target"
        paths = {"translated_by": str(teacher), "file": str(file)}
        return self.model_copy(update={side: self.translated.model_copy(update=paths)})

    def _kinds_set(self) -> list[str]:
        return [kind for kind in SOURCE_KINDS if getattr(self, kind)]

    @property
    def sides(self) -> list[str | int]:
        """Return the files, columns or languages that the source reads."""
        sides = (self.source, self.target, *self.more_targets)
        return [side for side in sides if not isinstance(side, TranslatedBy)]

    @model_validator(mode="after")
    def _check_keys(self) -> Self:
        kinds = self._kinds_set()
        if len(kinds) > 1:
            raise ValueError(f"give only one of {' and '.join(kinds)}")
        for key, fitting_kinds in _APPLIES_TO.items():
            is_set = getattr(self, key) not in (None, False, (), Encodings())
            if is_set and self.kind not in fitting_kinds:
                raise ValueError(f"{key} does not apply to a {self.kind} source. Remove it")
        if self.encoding.source != self.encoding.target and self.kind != "text":
            raise ValueError("one file has one encoding: give just its name")
        return self

    @model_validator(mode="after")
    def _check_sides(self) -> Self:
        if isinstance(self.source, TranslatedBy) and isinstance(self.target, TranslatedBy):
            raise ValueError("only one side can be translated_by a model: give the other's text")
        if self.translated and self.sacrebleu:
            raise ValueError("translated_by does not apply to a sacrebleu source: give a file")
        if not self.both_directions:
            return self
        if self.direction is None:
            raise ValueError("both_directions needs the languages: add languages: [es, gn]")
        if self.direction.source == self.direction.target:
            raise ValueError("both_directions needs two different languages")
        if self.more_targets or self.sacrebleu:
            raise ValueError(
                "both_directions can't reverse a set that may have several references: "
                "give each direction as a source"
            )
        return self

    @model_validator(mode="after")
    def _check_columns(self) -> Self:
        is_table = self.kind in _TABLE_KINDS
        for column in self.sides:
            if isinstance(column, int) and not is_table:
                raise ValueError(
                    "column numbers need a tsv or csv file: {tsv: FILE, source: 1, target: 2}"
                )
            if isinstance(column, int) and not 1 <= column <= _MAX_COLUMN:
                raise ValueError(f"columns are numbered from 1, up to {_MAX_COLUMN:,}")
            if isinstance(column, str) and is_table and not self.header:
                raise ValueError(f"to name column '{column}', add header: true; or give its number")
        return self


def _as_source_list(value: object) -> object:
    """Return a source, or a list of them, as a list in which no side is itself a list."""
    if isinstance(value, dict):
        return _expand_sides(value)
    if not isinstance(value, list | tuple):
        return value
    sources: list[object] = []
    for item in value:
        if isinstance(item, dict):
            sources += _expand_sides(item)
        else:
            sources.append(item)
    return sources


def _expand_sides(settings: dict[str, object]) -> list[dict[str, object]]:
    """Turn lists on both sides into several sources, and a list of targets into references."""
    sources = settings.get("source")
    targets = settings.get("target")
    if isinstance(sources, list) and isinstance(targets, list):
        if len(sources) != len(targets):
            raise ValueError("source and target must list the same number of files")
        pairs = zip(sources, targets, strict=True)
        return [{**settings, "source": source, "target": target} for source, target in pairs]
    if isinstance(targets, list) and targets:
        return [{**settings, "target": targets[0], "more_targets": targets[1:]}]
    return [settings]


Sources = Annotated[tuple[Source, ...], BeforeValidator(_as_source_list)]


def _require_test_name(name: object) -> str:
    text = str(name)
    if text in SPLITS or not re.fullmatch(r"\w[\w.-]{0,63}", text):
        raise ValueError(
            "a test set's name is up to 64 letters, digits, dots and dashes, "
            "and not train, valid or test"
        )
    return text


TestName = Annotated[str, BeforeValidator(_require_test_name)]
NamedSources = dict[TestName, Annotated[Sources, Field(min_length=1)]]


def _as_list(value: object) -> object:
    """Let one part stand for a list of them, and null for an empty one."""
    if value is None:
        return []
    return [value] if isinstance(value, str | Mapping) else value


def _tags_name_the_targets(sources: Sources) -> bool:
    """Return whether the user's own tags, and not `languages`, tell several targets apart."""
    if any(source.languages or source.both_directions for source in sources):
        return False
    targets_by_tag: dict[str | None, set[str]] = {}
    for source in sources:
        if source.direction:
            targets_by_tag.setdefault(source.tag, set()).add(source.direction.target)
    all_targets = set().union(*targets_by_tag.values())
    return len(all_targets) > 1 and all(len(targets) == 1 for targets in targets_by_tag.values())


class DataConfig(Section):
    """Holds the settings under `data`: the corpus, and which of its pairs are used."""

    train: Sources
    """Names the training pairs: a source, or a list of them. A `corpus` or `tfds` source also
    supplies `valid` and `test`."""
    valid: Sources = ()
    """Names the validation pairs. Without it, validation and test pairs are held out of `train`."""
    test: Sources = ()
    """Names the test pairs, which are translated and scored once, after training."""
    tests: Annotated[NamedSources, AfterValidator(Frozen)] = Frozen()
    """Adds test sets by name, each scored by itself. They can be added to a finished run."""
    held_out: Count = 1000
    """Sets the number of source sentences in each held-out set. A set takes at most a twentieth of
    the corpus."""
    temperature: Annotated[Positive, Field(ge=1)] = 1
    """Makes each direction's share of the training pairs, and of the tokenizer's sample, go with
    its size to the power 1/temperature. At 1, shares go with sizes. Higher values even them out."""
    filters: Annotated[tuple[Choice, ...], BeforeValidator(_as_list)] = ()
    """Lists the filters that drop training pairs, in order: `duplicates`, `copies`, `length_ratio`
    or registered names."""
    max_length: Count = 128
    """Drops training pairs with more tokens than this on either side, the end token included."""
    max_words: Count | None = None
    """Drops training pairs with more words than this on either side, counted between spaces."""
    max_dropped: Annotated[float, Field(ge=0, le=1)] = 0.5
    """Refuses a new run if more than this share of the training pairs is too long or empty."""
    max_pairs: Count | None = None
    """Trains, and learns the tokenizer, on a fixed random subset of this size. Smaller subsets lie
    within larger ones."""
    subword_sampling: Rate = 0.0
    """Trains on varied segmentations. It is the probability of BPE-dropout, or the α of sampling
    with `unigram`."""
    segmentations: Annotated[Count, Field(le=256)] = 16
    """Sets how many segmentations `subword_sampling` draws for each pair."""

    @property
    def splits(self) -> dict[str, Sources]:
        """Return the sources of train, valid, test and each named test set."""
        return {"train": self.train, "valid": self.valid, "test": self.test, **self.tests}

    @property
    def directions(self) -> tuple[Direction, ...]:
        """Return the directions that the training sources name, in sorted order.

        There are none if the user's own tags tell the target languages apart.
        """
        if _tags_name_the_targets(self.train):
            return ()
        named = {direction for source in self.train for direction in source.directions}
        return tuple(sorted(named))

    @property
    def teachers(self) -> list[TranslatedBy]:
        """Return the sides of the training sources that models write."""
        return [source.translated for source in self.train if source.translated]

    def direction_of(self, source: Source) -> Direction | None:
        """Return a source's direction. One that names none has the config's, if that has one."""
        trained = self.directions
        if not trained:
            return None
        if source.direction is None and len(trained) == 1:
            return trained[0]
        return source.direction

    def with_trained_directions_only(self) -> Self:
        """Return a copy without the validation and test sources that its model can't translate.

        A model can translate from any language that it reads into any that it writes. A split with
        no such source stays as it is, so that it is refused and not replaced by a held-out set.
        """
        read = {direction.source for direction in self.directions}
        written = {direction.target for direction in self.directions}

        def usable(sources: Sources) -> Sources:
            kept = []
            for source in sources:
                known = [d for d in source.directions if d.source in read and d.target in written]
                if len(known) == len(source.directions):
                    kept.append(source)
                elif known:
                    kept.append(source.only_in(known[0]))
            return tuple(kept)

        if not self.directions:
            return self
        tests = {name: usable(sources) for name, sources in self.tests.items() if usable(sources)}
        return self.model_copy(
            update={
                "valid": usable(self.valid) or self.valid,
                "test": usable(self.test) or self.test,
                "tests": Frozen(tests),
            }
        )

    @model_validator(mode="after")
    def _check(self) -> Self:
        tokens = {language_token(direction.target) for direction in self.directions}
        for name, sources in self.splits.items():
            for source in sources:
                if len(tokens) > 1 and source.tag in tokens:
                    raise ValueError(
                        f"the languages already put {source.tag} before each line. Remove that tag"
                    )
            if name != "train" and any(source.translated for source in sources):
                raise ValueError("translated_by applies only to a source under data.train")
            if name != "train" and any(source.weight != 1 for source in sources):
                raise ValueError("a weight applies only to a source under data.train")
            if name in ("train", "valid") and any(source.more_targets for source in sources):
                raise ValueError(
                    f"only a test set can have several references: give data.{name} one target"
                )
        return self


def config_key(split: str) -> str:
    """Return the dotted key of a split or of a named test set."""
    return f"data.{split}" if split in SPLITS else f"data.tests.{split}"


class Languages(Section):
    """Holds the language code of each side."""

    source: str
    target: str


class TokenizerConfig(Section):
    """Holds the settings under `tokenizer`: how text is split into tokens."""

    kind: Choice = Choice("bpe")
    """Chooses the tokenizer. `bpe` and `unigram` are SentencePiece subwords that both languages
    share. `words` is a shortlist for each language. `jaxmt import` sets `imported`. A registered
    name works too."""
    prefix: str = ""
    """Holds the text that an `imported` tokenizer puts before every source. `jaxmt import --prefix`
    sets it."""
    pinned: str | None = None
    """Names a run, or a SentencePiece model's file, whose tokenizer is used. Then none is
    learnt."""
    vocab_size: Annotated[Natural, Field(ge=4)] = 8000
    """Sets the vocabulary's size. It includes 3 special tokens and, for subwords, 256 bytes."""
    sample_pairs: Count = 500_000
    """Learns subwords from at most this many pairs, evenly spread over the corpus."""
    moses: Languages | None = None
    """Splits `words` by Moses' rules for these languages, as in `{source: en, target: fr}`.
    Otherwise words are split at spaces."""
    new_languages: Annotated[dict[Language, Language], AfterValidator(Frozen)] = Frozen()
    """Adds languages to a multilingual model that is fine-tuned, as in `{hch_Latn: spa_Latn}`. Each
    starts from the embedding of the related language that follows it."""
    new_characters: bool = False
    """Adds the characters of the training text that an imported vocabulary lacks."""

    @property
    def is_sentencepiece(self) -> bool:
        """Return whether jaxmt learns this tokenizer with SentencePiece."""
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
