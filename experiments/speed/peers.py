"""The peers' own virtual environment, made on first use."""

import subprocess
import sys
from pathlib import Path

FOLDER = Path(".venv-peers")
# Eole's declared dependencies include GPU-only packages, so it is installed without them.
EOLE_NEEDS = """pydantic configargparse rich safetensors rapidfuzz pyahocorasick six huggingface_hub pyonmttok
torch-optimi tokenizers fastapi uvicorn aiohttp requests tqdm sacrebleu sentencepiece pyyaml pandas tensorboard
ctranslate2==4.9.5"""


def python():
    interpreter = FOLDER.absolute() / "bin/python"
    if not (FOLDER / "installed").exists():
        subprocess.run([sys.executable, "-m", "venv", FOLDER], check=True)
        for packages in "torch==2.13.0", "--no-deps eole==0.6.4", EOLE_NEEDS:
            subprocess.run([interpreter, "-m", "pip", "install", "--quiet", *packages.split()], check=True)
        (FOLDER / "installed").touch()
    return interpreter
