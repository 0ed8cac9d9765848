"""A small English-French corpus generated from a seeded grammar, for demos and tests.

It has what makes attention worth having: adjectives that move behind the noun, agreement in gender
and number, and clauses that chain to sixty words.
"""

import random
from functools import cache

from jaxmt.errors import JaxmtError, suggest

SIZES = {"test": 400, "valid": 200, "train": 20_000}
MOST_CLAUSES = 7


def _table(text: str) -> list[list[str]]:
    return [entry.split() for entry in text.split(",")]


# All plurals are regular, and no French word starts with a vowel, which would need elision.
_BEINGS = _table(
    "cat chat m, dog chien m, rabbit lapin m, lion lion m, tiger tigre m, duck canard m, monkey singe m,"
    "boy garçon m, king roi m, farmer fermier m, doctor médecin m, baker boulanger m, sailor marin m,"
    "girl fille f, queen reine f, cow vache f, goat chèvre f, hen poule f, turtle tortue f,"
    "frog grenouille f, giraffe girafe f, whale baleine f, singer chanteuse f, dancer danseuse f"
)
_THINGS = _table(
    "book livre m, bag sac m, ball ballon m, truck camion m, bicycle vélo m, pencil crayon m, basket panier m,"
    "table table f, car voiture f, apple pomme f, flower fleur f, chair chaise f, lamp lampe f, letter lettre f"
)
_PLACES = _table(
    "garden jardin m, bridge pont m, wall mur m, market marché m, village village m,"
    "house maison f, river rivière f, door porte f, tower tour f, farm ferme f"
)
_BEFORE = _table("small petit petite, tall grand grande, pretty joli jolie")
_COLOURS = _table(
    "red rouge rouge, green vert verte, black noir noire, white blanc blanche, blue bleu bleue,"
    "yellow jaune jaune, heavy lourd lourde, clean propre propre, dirty sale sale"
)
_MOODS = _table(
    "sad triste triste, calm calme calme, strong fort forte, tired fatigué fatiguée, shy timide timide,"
    "fast rapide rapide, slow lent lente, polite poli polie"
)
_VERBS = _table(
    "find trouve trouvent, see voit voient, draw dessine dessinent, hide cache cachent, paint peint peignent,"
    "like aime aiment, pull tire tirent, show montre montrent, forget oublie oublient, want veut veulent"
)
_DETERMINERS = [  # English, then French masculine and feminine, and whether plural
    ("the", "le", "la", False),
    ("a", "un", "une", False),
    ("this", "ce", "cette", False),
    ("my", "mon", "ma", False),
    ("the", "les", "les", True),
    ("these", "ces", "ces", True),
    ("two", "deux", "deux", True),
    ("three", "trois", "trois", True),
]
_PREPOSITIONS = [("behind", "derrière"), ("in front of", "devant"), ("beyond", "après")]
_LINKS = [("and", "et"), ("but", "mais"), ("because", "car"), ("when", "quand"), ("then", "puis")]


def _noun_phrase(
    rng: random.Random, nouns: list[list[str]], adjectives: list[list[str]]
) -> tuple[str, str, bool]:
    noun, french_noun, gender = rng.choice(nouns)
    determiner, masculine, feminine, plural = rng.choice(_DETERMINERS)
    ending, form = "s" * plural, 1 if gender == "m" else 2
    english, french = [noun + ending], [french_noun + ending]
    if rng.random() < 0.5:
        adjective = rng.choice(adjectives)
        english, french = [adjective[0], *english], [*french, adjective[form] + ending]
    if rng.random() < 0.2:
        adjective = rng.choice(_BEFORE)
        english, french = [adjective[0], *english], [adjective[form] + ending, *french]
    if determiner == "a" and english[0][0] in "aeiou":
        determiner = "an"
    return (
        " ".join([determiner, *english]),
        " ".join([(masculine, feminine)[form - 1], *french]),
        plural,
    )


def _clause(rng: random.Random) -> tuple[str, str]:
    subject, french_subject, plural = _noun_phrase(rng, _BEINGS, _MOODS)
    verb, singular_verb, plural_verb = rng.choice(_VERBS)
    thing, french_thing, _ = _noun_phrase(rng, _THINGS, _COLOURS)
    english = f"{subject} {verb}{'' if plural else 's'} {thing}"
    french = f"{french_subject} {plural_verb if plural else singular_verb} {french_thing}"
    if rng.random() < 0.3:
        preposition, place = rng.choice(_PREPOSITIONS), _noun_phrase(rng, _PLACES, _COLOURS[:6])
        english, french = (
            f"{english} {preposition[0]} {place[0]}",
            f"{french} {preposition[1]} {place[1]}",
        )
    return english, french


def _sentence(rng: random.Random, clauses: int) -> tuple[str, str]:
    parts = [_clause(rng)]
    for _ in range(clauses - 1):
        parts += [rng.choice(_LINKS), _clause(rng)]
    english, french = (" ".join(side).capitalize() + "." for side in zip(*parts, strict=True))
    return english, french


@cache
def _corpus() -> dict[str, list[dict[str, str]]]:
    rng, seen = random.Random(2014), set()
    corpus: dict[str, list[dict[str, str]]] = {split: [] for split in SIZES}
    lengths = range(1, MOST_CLAUSES + 1)
    for split, size in SIZES.items():
        # Like real text, training is mostly short. The other sets cover every length evenly.
        weights = [length**-1.5 if split == "train" else 1 for length in lengths]
        while len(corpus[split]) < size:
            english, french = _sentence(rng, rng.choices(lengths, weights)[0])
            if english not in seen:
                seen.add(english)
                corpus[split].append({"en": english, "fr": french})
    return corpus


def pairs(split: str, source: str, target: str) -> list[tuple[str, str]]:
    if split not in SIZES:
        raise JaxmtError(f"The generated corpus has no split '{split}'. {suggest(split, SIZES)}")
    if not {source, target} <= {"en", "fr"}:
        raise JaxmtError(
            f"The generated corpus has the languages en and fr, not {source} and {target}."
        )
    return [(pair[source], pair[target]) for pair in _corpus()[split]]
