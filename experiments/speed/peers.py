"""Other toolkits' virtual environments, each made on first use."""

import subprocess
import sys
from pathlib import Path

from filelock import FileLock

# Eole's declared dependencies include GPU-only packages, so it is installed without them.
EOLE_NEEDS = """pydantic configargparse rich safetensors rapidfuzz pyahocorasick six
huggingface_hub pyonmttok torch-optimi tokenizers fastapi uvicorn aiohttp requests tqdm
sacrebleu sentencepiece pyyaml pandas tensorboard ctranslate2==4.9.5"""


def environment(name, *installs):
    """The interpreter of a folder in the checkout.

    Each of `installs` is the arguments of one `pip install`.
    """
    folder = Path(__file__).parents[2] / name
    folder.mkdir(exist_ok=True)
    with FileLock(folder / "lock"):
        if not (folder / "installed").exists():
            subprocess.run([sys.executable, "-m", "venv", folder], check=True)
            for packages in installs:
                subprocess.run(
                    [folder / "bin/python", "-m", "pip", "install", "--quiet", *packages.split()],
                    check=True,
                )
            (folder / "installed").touch()
    return folder / "bin/python"


def python():
    return environment(".venv-peers", "torch==2.13.0", "--no-deps eole==0.6.4", EOLE_NEEDS)
