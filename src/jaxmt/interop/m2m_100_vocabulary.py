"""Reading the vocabulary of NLLB or of M2M-100, with a token for each language."""

import re
from pathlib import Path

from pydantic import BaseModel

from jaxmt.errors import JaxmtError
from jaxmt.interop.added_tokens import read_added_tokens
from jaxmt.interop.checkpoint_import import convert_setting
from jaxmt.interop.model_files import DOWNLOAD_AGAIN, read_json, require_file
from jaxmt.interop.sentencepiece_files import read_sentencepiece
from jaxmt.interop.vocabularies import Vocabulary
from jaxmt.system import storage

_SENTENCEPIECE_FILE = "sentencepiece.bpe.model"
_M2M_100_LIST = "vocab.json"
TOKENIZER_FILES = (_SENTENCEPIECE_FILE, _M2M_100_LIST)

_FAIRSEQ_SPECIAL_TOKENS = ["<s>", "<pad>", "</s>", "<unk>"]
_NLLB_LANGUAGE = re.compile(r"[a-z]{3}_[A-Z][a-z]{3}")
_M2M_100_LANGUAGES = {
    "m2m100": """
        af am ar ast az ba be bg bn br bs ca ceb cs cy da de el en es et fa ff fi fr fy ga gd gl gu
        ha he hi hr ht hu hy id ig ilo is it ja jv ka kk km kn ko lb lg ln lo lt lv mg mk ml mn mr
        ms my ne nl no ns oc or pa pl ps pt ro ru sd si sk sl so sq sr ss su sv sw ta th tl tn tr
        uk ur uz vi wo xh yi yo zh zu
    """,
    "wmt21": "en ha is ja cs ru zh de",
}
"""Their tokens follow those of vocab.json in this order, which a model's files need not say."""


class _TokenizerConfigJson(BaseModel):
    language_codes: str = "m2m100"
    legacy_behaviour: bool = False


def read_vocabulary(folder: Path) -> Vocabulary:
    """Return M2M-100's vocabulary if the folder has its vocab.json, and else NLLB's.

    Raises:
        JaxmtError: If the tokenizer is missing or damaged, or marks languages in another way.
    """
    settings = read_json(folder / "tokenizer_config.json", _TokenizerConfigJson)
    if settings.legacy_behaviour:
        raise JaxmtError(
            "This tokenizer puts the language after a sentence, and jaxmt puts it before, as NLLB "
            'was trained. If this model was too, set "legacy_behaviour": false in its '
            "tokenizer_config.json, and import its folder."
        )
    if (folder / _M2M_100_LIST).is_file():
        return _m2m_100_vocabulary(folder, settings)
    return _nllb_vocabulary(folder)


def _m2m_100_vocabulary(folder: Path, settings: _TokenizerConfigJson) -> Vocabulary:
    """Return the pieces of vocab.json, and then a token such as `__fr__` for each language."""
    ids: dict[str, int] = storage.read_json(folder / _M2M_100_LIST, dict[str, int], DOWNLOAD_AGAIN)
    names = convert_setting("language_codes", settings.language_codes, _M2M_100_LANGUAGES)
    languages = {name: f"__{name}__" for name in names.split()}
    for token, piece in enumerate(languages.values(), start=len(ids)):
        ids[piece] = token
    return _vocabulary(require_file(folder, _SENTENCEPIECE_FILE).read_bytes(), ids, languages)


def _nllb_vocabulary(folder: Path) -> Vocabulary:
    """Return fairseq's special tokens, SentencePiece's pieces, and tokens such as `fra_Latn`."""
    model = read_sentencepiece(folder, _SENTENCEPIECE_FILE)
    pieces = dict.fromkeys([*_FAIRSEQ_SPECIAL_TOKENS, *model.pieces])
    ids = {piece: token for token, piece in enumerate(pieces)}
    added = read_added_tokens(folder)
    languages = {piece: piece for piece in added if _NLLB_LANGUAGE.fullmatch(piece)}
    if not languages:
        raise JaxmtError(
            f"{folder} has neither NLLB's tokenizer.json, which lists its languages, nor "
            f"M2M-100's {_M2M_100_LIST}. Save the tokenizer beside the model, or download both "
            "again."
        )
    for piece in added.keys() & {*languages, "<mask>"}:
        ids[piece] = added[piece]
    return _vocabulary(model.data, ids, languages)


def _vocabulary(sentencepiece: bytes, ids: dict[str, int], languages: dict[str, str]) -> Vocabulary:
    """Return the vocabulary with these ids, or refuse one in which two pieces share an id."""
    pieces = {token: piece for piece, token in ids.items()}
    if len(pieces) < len(ids):
        raise JaxmtError(
            "The tokenizer's files give two tokens the same id. "
            "Use the tokenizer that the model was trained with."
        )
    # No embedding has the id -1, so a vocabulary without one of these will be refused.
    return Vocabulary(
        sentencepiece=sentencepiece,
        pieces=pieces,
        pad_id=ids.get("<pad>", -1),
        unk_id=ids.get("<unk>", -1),
        eos_id=ids.get("</s>", -1),
        languages=languages,
    )
