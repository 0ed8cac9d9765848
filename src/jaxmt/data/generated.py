"""Generates a small English-French corpus from a seeded grammar, for demos and tests.

It has what makes attention worth having: adjectives that move behind the noun, agreement in gender
and number, and clauses that chain to sixty words.

Runs store the hash of this text. It changes with any edit to the word lists, to their order, or to
the order of the random draws.
"""

import random
from functools import cache
from typing import Literal, NamedTuple

from jaxmt.data.text import Pair
from jaxmt.errors import JaxmtError, suggest

SIZES = {"test": 400, "valid": 200, "train": 20_000}
MAX_CLAUSES = 7
SEED = 2014

_Gender = Literal["m", "f"]


class _Phrase(NamedTuple):
    english: str
    french: str


class _NounPhrase(NamedTuple):
    english: str
    french: str
    is_plural: bool


class _Noun(NamedTuple):
    english: str
    french: str
    gender: _Gender


class _Adjective(NamedTuple):
    english: str
    masculine: str
    feminine: str


class _Determiner(NamedTuple):
    english: str
    masculine: str
    feminine: str
    is_plural: bool


class _Verb(NamedTuple):
    english: str
    french_singular: str
    french_plural: str


# All plurals are regular, and no French word starts with a vowel, which would need elision.
_BEINGS = [
    _Noun("cat", "chat", "m"),
    _Noun("dog", "chien", "m"),
    _Noun("rabbit", "lapin", "m"),
    _Noun("lion", "lion", "m"),
    _Noun("tiger", "tigre", "m"),
    _Noun("duck", "canard", "m"),
    _Noun("monkey", "singe", "m"),
    _Noun("boy", "garçon", "m"),
    _Noun("king", "roi", "m"),
    _Noun("farmer", "fermier", "m"),
    _Noun("doctor", "médecin", "m"),
    _Noun("baker", "boulanger", "m"),
    _Noun("sailor", "marin", "m"),
    _Noun("girl", "fille", "f"),
    _Noun("queen", "reine", "f"),
    _Noun("cow", "vache", "f"),
    _Noun("goat", "chèvre", "f"),
    _Noun("hen", "poule", "f"),
    _Noun("turtle", "tortue", "f"),
    _Noun("frog", "grenouille", "f"),
    _Noun("giraffe", "girafe", "f"),
    _Noun("whale", "baleine", "f"),
    _Noun("singer", "chanteuse", "f"),
    _Noun("dancer", "danseuse", "f"),
]
_THINGS = [
    _Noun("book", "livre", "m"),
    _Noun("bag", "sac", "m"),
    _Noun("ball", "ballon", "m"),
    _Noun("truck", "camion", "m"),
    _Noun("bicycle", "vélo", "m"),
    _Noun("pencil", "crayon", "m"),
    _Noun("basket", "panier", "m"),
    _Noun("table", "table", "f"),
    _Noun("car", "voiture", "f"),
    _Noun("apple", "pomme", "f"),
    _Noun("flower", "fleur", "f"),
    _Noun("chair", "chaise", "f"),
    _Noun("lamp", "lampe", "f"),
    _Noun("letter", "lettre", "f"),
]
_PLACES = [
    _Noun("garden", "jardin", "m"),
    _Noun("bridge", "pont", "m"),
    _Noun("wall", "mur", "m"),
    _Noun("market", "marché", "m"),
    _Noun("village", "village", "m"),
    _Noun("house", "maison", "f"),
    _Noun("river", "rivière", "f"),
    _Noun("door", "porte", "f"),
    _Noun("tower", "tour", "f"),
    _Noun("farm", "ferme", "f"),
]
_ADJECTIVES_BEFORE_NOUN = [
    _Adjective("small", "petit", "petite"),
    _Adjective("tall", "grand", "grande"),
    _Adjective("pretty", "joli", "jolie"),
]
_COLOURS = [
    _Adjective("red", "rouge", "rouge"),
    _Adjective("green", "vert", "verte"),
    _Adjective("black", "noir", "noire"),
    _Adjective("white", "blanc", "blanche"),
    _Adjective("blue", "bleu", "bleue"),
    _Adjective("yellow", "jaune", "jaune"),
]
_QUALITIES = [
    *_COLOURS,
    _Adjective("heavy", "lourd", "lourde"),
    _Adjective("clean", "propre", "propre"),
    _Adjective("dirty", "sale", "sale"),
]
_MOODS = [
    _Adjective("sad", "triste", "triste"),
    _Adjective("calm", "calme", "calme"),
    _Adjective("strong", "fort", "forte"),
    _Adjective("tired", "fatigué", "fatiguée"),
    _Adjective("shy", "timide", "timide"),
    _Adjective("fast", "rapide", "rapide"),
    _Adjective("slow", "lent", "lente"),
    _Adjective("polite", "poli", "polie"),
]
_VERBS = [
    _Verb("find", "trouve", "trouvent"),
    _Verb("see", "voit", "voient"),
    _Verb("draw", "dessine", "dessinent"),
    _Verb("hide", "cache", "cachent"),
    _Verb("paint", "peint", "peignent"),
    _Verb("like", "aime", "aiment"),
    _Verb("pull", "tire", "tirent"),
    _Verb("show", "montre", "montrent"),
    _Verb("forget", "oublie", "oublient"),
    _Verb("want", "veut", "veulent"),
]
_DETERMINERS = [
    _Determiner("the", "le", "la", is_plural=False),
    _Determiner("a", "un", "une", is_plural=False),
    _Determiner("this", "ce", "cette", is_plural=False),
    _Determiner("my", "mon", "ma", is_plural=False),
    _Determiner("the", "les", "les", is_plural=True),
    _Determiner("these", "ces", "ces", is_plural=True),
    _Determiner("two", "deux", "deux", is_plural=True),
    _Determiner("three", "trois", "trois", is_plural=True),
]
_PREPOSITIONS = [
    _Phrase("behind", "derrière"),
    _Phrase("in front of", "devant"),
    _Phrase("beyond", "après"),
]
_CONJUNCTIONS = [
    _Phrase("and", "et"),
    _Phrase("but", "mais"),
    _Phrase("because", "car"),
    _Phrase("when", "quand"),
    _Phrase("then", "puis"),
]


def pairs(split: str, source: str, target: str) -> list[Pair]:
    """Return a split's pairs. The languages `source` and `target` are each `en` or `fr`."""
    if split not in SIZES:
        raise JaxmtError(f"The generated corpus has no split '{split}'. {suggest(split, SIZES)}")
    if not {source, target} <= {"en", "fr"}:
        raise JaxmtError(
            f"The generated corpus has the languages en and fr, not {source} and {target}."
        )
    return [(by_language[source], by_language[target]) for by_language in _corpus()[split]]


@cache
def _corpus() -> dict[str, list[dict[str, str]]]:
    """Generate every split, with no sentence twice. Each pair is a dictionary by language."""
    rng = random.Random(SEED)
    seen = set()
    corpus: dict[str, list[dict[str, str]]] = {split: [] for split in SIZES}
    clause_counts = range(1, MAX_CLAUSES + 1)
    for split, size in SIZES.items():
        # Like real text, training is mostly short. The other sets cover every length evenly.
        weights = [count**-1.5 if split == "train" else 1 for count in clause_counts]
        while len(corpus[split]) < size:
            (clauses,) = rng.choices(clause_counts, weights)
            sentence = _sentence(rng, clauses)
            if sentence.english not in seen:
                seen.add(sentence.english)
                corpus[split].append({"en": sentence.english, "fr": sentence.french})
    return corpus


def _sentence(rng: random.Random, clauses: int) -> _Phrase:
    """Draw a sentence of this many clauses, joined by conjunctions."""
    parts = [_clause(rng)]
    for _ in range(clauses - 1):
        parts.append(rng.choice(_CONJUNCTIONS))
        parts.append(_clause(rng))
    english = " ".join(part.english for part in parts)
    french = " ".join(part.french for part in parts)
    return _Phrase(english.capitalize() + ".", french.capitalize() + ".")


def _clause(rng: random.Random) -> _Phrase:
    """Draw a subject, a verb that agrees with it, an object, and sometimes a place."""
    subject = _noun_phrase(rng, _BEINGS, _MOODS)
    verb = rng.choice(_VERBS)
    thing = _noun_phrase(rng, _THINGS, _QUALITIES)
    english_verb = verb.english if subject.is_plural else verb.english + "s"
    french_verb = verb.french_plural if subject.is_plural else verb.french_singular
    english = f"{subject.english} {english_verb} {thing.english}"
    french = f"{subject.french} {french_verb} {thing.french}"
    if rng.random() < 0.3:
        preposition = rng.choice(_PREPOSITIONS)
        place = _noun_phrase(rng, _PLACES, _COLOURS)
        english += f" {preposition.english} {place.english}"
        french += f" {preposition.french} {place.french}"
    return _Phrase(english, french)


def _noun_phrase(
    rng: random.Random, nouns: list[_Noun], adjectives: list[_Adjective]
) -> _NounPhrase:
    """Draw a determiner, a noun and up to two adjectives. In French, `adjectives` follow it."""
    noun = rng.choice(nouns)
    determiner = rng.choice(_DETERMINERS)
    ending = "s" if determiner.is_plural else ""
    english = noun.english + ending
    french = noun.french + ending
    if rng.random() < 0.5:
        adjective = rng.choice(adjectives)
        english = f"{adjective.english} {english}"
        french = f"{french} {_french_form(adjective, noun.gender)}{ending}"
    if rng.random() < 0.2:
        adjective = rng.choice(_ADJECTIVES_BEFORE_NOUN)
        english = f"{adjective.english} {english}"
        french = f"{_french_form(adjective, noun.gender)}{ending} {french}"

    english_determiner = determiner.english
    if english_determiner == "a" and english[0] in "aeiou":
        english_determiner = "an"
    return _NounPhrase(
        english=f"{english_determiner} {english}",
        french=f"{_french_form(determiner, noun.gender)} {french}",
        is_plural=determiner.is_plural,
    )


def _french_form(word: _Adjective | _Determiner, gender: _Gender) -> str:
    return word.masculine if gender == "m" else word.feminine
