import pytest

from tests.language.decoders import write_text_files


@pytest.fixture(autouse=True)
def _text_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_text_files()
