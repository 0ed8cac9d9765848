"""Telling a table's header from a sentence pair."""

import re

_ROLES = "source target src tgt trg reference ref input output original translation text sentence sentences words segment id"
_LANGUAGES = """arabic bengali cherokee chinese czech danish dutch english finnish french german greek hebrew hindi
hungarian indonesian italian japanese korean norwegian persian polish portuguese romanian russian spanish swahili
swedish tamil thai turkish ukrainian urdu vietnamese anglais français deutsch englisch español inglés"""
_CODES = """ar bn cs da de el en es fa fi fr he hi hu id it ja ko nl no pl pt ro ru sv sw ta th tr uk ur vi zh
ara chr deu eng fra fre ger hin ita jpn kor por rus spa zho"""
_NAMES = frozenset(f"{_ROLES} {_LANGUAGES}".split())
_CODE = re.compile(r"([a-z]{2,3}|[A-Z]{2,3})([-_][A-Za-z]{2,4})?")


def looks_like_header(first: str, second: str) -> bool:
    """One cell names a language or a role and the other is as short, or both are codes: `Hi` and `No` are words."""
    cells = first.strip(), second.strip()
    if cells == ("0", "1"):  # what pandas calls unnamed columns
        return True
    if all(map(_CODE.fullmatch, cells)) and cells[0] != cells[1]:
        return any(
            re.split("[-_]", cell)[0].lower() in _NAMES | set(_CODES.split()) for cell in cells
        )
    words = [re.split(r"[\s_/()\d-]+", cell.casefold().strip("()0123456789")) for cell in cells]
    labels = [
        bool(_NAMES & set(each)) and set(each) <= _NAMES | {"", *_CODES.split()} for each in words
    ]
    return any(labels) and all(len(each) <= 3 for each in words)
