"""An argument's type says whether it is a file or sentences."""

from pathlib import Path

import pytest
from support.project import write_lines

import jaxmt
from jaxmt.data.inputs import as_texts


@pytest.fixture
def references(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    lines = ["Le chat dort sur la table.", "Le chien voit la lune.", "Merci."]
    for name in "Oui", "Non":
        write_lines(tmp_path / name, lines)
    return lines


def test_sentences_stay_sentences_although_files_have_their_names(references):
    sentences = ["Oui", "Non"]
    assert as_texts(sentences) == [sentences]
    result = jaxmt.compare(sentences, [sentences, ["Oui", "Si"]])
    assert result["signature"].startswith("nrefs:1|")
    assert result["systems"][0]["chrf"] == pytest.approx(100)


def test_a_lone_string_a_path_and_the_strings_among_systems_name_files(references):
    for given, count in ("Oui", 1), ([Path("Oui"), Path("Non")], 2), ([references, Path("Non")], 2):
        result = jaxmt.compare(given, ["Oui", "Non"])
        assert result["signature"].startswith(f"nrefs:{count}|")
        assert result["systems"][1]["bleu"] == pytest.approx(100)


def test_file_names_given_as_strings_get_the_remedy(references):
    with pytest.raises(jaxmt.JaxmtError, match=r"has 2 lines.*read as sentences.*pathlib\.Path"):
        jaxmt.compare(["Oui", "Non"], ["Oui", "Non"])
