"""Multi30k (Elliott et al. 2016, 2017), for non-commercial research and education."""

import logging
from collections.abc import Sequence
from pathlib import Path

from jaxmt.errors import JaxmtError, suggest
from jaxmt.system.storage import corpora_folder, file_sha256

log = logging.getLogger(__name__)

COMMIT = "a3d2e0d26b56f3846f66a952536ffed4e401d05a"
URL = f"https://raw.githubusercontent.com/multi30k/dataset/{COMMIT}/data/task1/raw/"
STEMS = {"train": "train", "valid": "val", "test": "test_2016_flickr"}
SHA256 = {
    "test_2016_flickr.de.gz": "9204244e408ccb38d2a55cfcd344df15005fc42a07a6e55ca6c52b6ababb8cc8",
    "test_2016_flickr.en.gz": "611d361c6334bc7246101d48097c13cf5c4413c5befc793cc629934359d532d9",
    "test_2016_flickr.fr.gz": "6d326e188d259fb1d04ac19eae3af956559b3a0b93d7635e56c90987c40c8b90",
    "train.de.gz": "726e39b2fa9eb9ffb6dc763fb35a179f80fae06ffc5d28b6ace5faa883de28a6",
    "train.en.gz": "d79cfa999dd4c51d2cb42499b6796d5a882c3a8a961923c25a898c90f8bbd56f",
    "train.fr.gz": "622e75069e9f4c577425c4f277116ce66e63a2401c0a2312d90073cb12379a3c",
    "val.de.gz": "f0cba2f995189cf5770f29a8a9a537a3ad3f51657ad873405082ff6863a5e75a",
    "val.en.gz": "14f7d25ddd868909a9213e361768460edcacdd6ab9d1e77b92560dc10c10dc28",
    "val.fr.gz": "ca3106f1a72390591d25f6c45cb4cd39dec4cd3f123e099748a3ce5256c160e9",
}


def files(split: str, languages: Sequence[str]) -> list[Path]:
    """The files of one split. Whatever these languages lack, in any split, is downloaded first."""
    if split not in STEMS:
        raise JaxmtError(f"Multi30k has no split '{split}'. {suggest(split, STEMS)}")
    for language in languages:
        if f"train.{language}.gz" not in SHA256:
            raise JaxmtError(f"Multi30k has no language '{language}'. Choose from: en, de, fr.")
    folder = corpora_folder() / "multi30k"
    wanted = [f"{stem}.{language}.gz" for stem in STEMS.values() for language in languages]
    _download([name for name in wanted if not (folder / name).exists()], folder)
    paths = [folder / f"{STEMS[split]}.{language}.gz" for language in languages]
    for path in paths:
        if file_sha256(path) != SHA256[path.name]:
            raise JaxmtError(
                f"{path} is not Multi30k's file: its checksum differs. Delete it to download it again, "
                "or use it as your own data with {source: FILE, target: FILE}."
            )
    return paths


def _download(names: list[str], folder: Path) -> None:
    for done, name in enumerate(names):
        import pooch

        log.info(f"Downloading {URL}{name}")
        pooch.get_logger().setLevel(logging.WARNING)
        try:
            pooch.retrieve(URL + name, f"sha256:{SHA256[name]}", name, folder)
        except (OSError, ValueError) as error:
            cause = "its checksum is wrong" if type(error) is ValueError else type(error).__name__
            raise JaxmtError(
                f"Could not download Multi30k's {name} ({cause}). Put {', '.join(names[done:])} from {URL} "
                f"into {folder}, or set JAXMT_DATA to a folder that has them in multi30k/."
            ) from None
