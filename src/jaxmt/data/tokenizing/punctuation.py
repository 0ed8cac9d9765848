"""The ASCII forms of punctuation that an imported vocabulary may lack."""

from collections.abc import Callable

_ASCII_FORMS = {
    **dict.fromkeys("‘’‚‛´", "'"),
    **dict.fromkeys("“”„‟«»「」《》", '"'),
    **dict.fromkeys("‐‑‒–−━", "-"),
    "—": " - ",
    "…": "...",
    "。": ". ",
    "、": ",",
    "∶": ":",
    "〈": "<",
    "〉": ">",
    "【": "[",
    "】": "]",
}
"""The training text of opus-mt was normalised like this, so its vocabularies may lack the keys."""


def ascii_replacements(can_encode: Callable[[str], bool]) -> dict[int, str]:
    """Return a table for `str.translate` that replaces only the marks that cannot be encoded."""
    replacements = {}
    for mark, ascii_form in _ASCII_FORMS.items():
        if can_encode(ascii_form) and not can_encode(mark):
            replacements[ord(mark)] = ascii_form
    return replacements
