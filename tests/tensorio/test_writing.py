import csv
import io
import json
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mslite_tool.errors import InputError
from mslite_tool.serialising import to_csv, to_json
from mslite_tool.tensorio.guard import MANIFEST, guarding_inputs
from mslite_tool.tensorio.writing import atomic_file, atomic_folder, safe_file_names, write_text


def contents(folder):
    return {path.name: path.read_text() for path in folder.iterdir() if path.name != MANIFEST}


@pytest.mark.parametrize("failure", [KeyboardInterrupt(), OSError(28, "No space left on device")])
def test_a_failed_write_leaves_the_old_file_alone(tmp_path, failure):
    (tmp_path / "a").write_text("old")
    with pytest.raises((KeyboardInterrupt, InputError)), atomic_file(tmp_path / "a") as file:
        file.write(b"half")
        raise failure
    assert contents(tmp_path) == {"a": "old"}


@pytest.mark.parametrize("link", ["symlink_to", "hardlink_to"])
def test_an_input_is_safe_under_another_name(tmp_path, link):
    (source := tmp_path / "input").write_text("mine")
    getattr(tmp_path / "alias", link)(source)
    with guarding_inputs(), pytest.raises(InputError, match="one of the inputs"):
        write_text(tmp_path / "alias", source.read_text().upper())
    assert source.read_text() == "mine"


def test_a_replaced_file_keeps_its_mode_and_its_links(tmp_path):
    (tmp_path / "real").touch(0o600)
    (tmp_path / "link").symlink_to("real")
    write_text(tmp_path / "link", "new")
    assert (tmp_path / "real").read_text() == "new"
    assert (tmp_path / "real").stat().st_mode & 0o777 == 0o600


def test_a_folder_appears_whole_or_not_at_all(tmp_path):
    with pytest.raises(KeyboardInterrupt), atomic_folder(tmp_path / "out") as draft:
        (draft / "a").write_text("half")
        raise KeyboardInterrupt
    assert not list(tmp_path.iterdir())


def test_a_read_only_file_stays(tmp_path):
    (tmp_path / "a").write_text("old")
    (tmp_path / "a").chmod(0o444)
    with pytest.raises(InputError, match="read-only"):
        write_text(tmp_path / "a", "new")
    assert contents(tmp_path) == {"a": "old"}


def write_folder(folder, is_one_whole=False, **files):
    with atomic_folder(folder, is_one_whole) as draft:
        for name, text in files.items():
            (draft / name).write_text(text)


def test_only_our_own_files_in_a_folder_are_replaced(tmp_path):
    (tmp_path / "theirs").write_text("mine")
    write_folder(tmp_path, a="1", b="1")
    write_folder(tmp_path, a="2")
    with pytest.raises(InputError, match="theirs, which mslite-tool did not write"):
        write_folder(tmp_path, a="3", theirs="3")
    (tmp_path / "b").write_text("edited")
    with pytest.raises(InputError, match="b, which has changed"):
        write_folder(tmp_path, a="3", b="3")
    assert contents(tmp_path) == {"a": "2", "b": "edited", "theirs": "mine"}


def test_our_own_file_stays_if_the_command_has_read_it(tmp_path):
    write_folder(tmp_path, a="1", b="1")
    with guarding_inputs():
        old = (tmp_path / "a").read_text()
        with pytest.raises(InputError, match="inputs"):
            write_folder(tmp_path, a="2")
        write_folder(tmp_path, is_one_whole=True, b="2")
    assert contents(tmp_path) == {"a": old, "b": "2"}


def test_what_is_left_of_an_earlier_whole_goes_unless_it_was_edited(tmp_path):
    write_folder(folder := tmp_path / "out", a="1", b="1", c="1")
    (folder / "b").write_text("edited")
    (outside := tmp_path / "outside").write_text("1")
    listed = (folder / MANIFEST).read_text()
    (folder / MANIFEST).write_text(listed + listed.splitlines()[0].replace("  a", "  ../outside"))
    write_folder(folder, is_one_whole=True, c="2")
    assert contents(folder) == {"b": "edited", "c": "2"} and outside.exists()


@given(st.lists(st.text("aA/.-_+2 \0é") | st.sampled_from(["NUL", "con.x", "a" * 500]), unique=True))
def test_file_names_are_safe_and_distinct(names):
    stems = safe_file_names(names)
    assert len({stem.lower() for stem in stems.values()}) == len(names)
    assert all(re.fullmatch(r"(?!NUL|con)\w[\w.+-]{0,130}", stem, re.ASCII) for stem in stems.values())


def test_json_is_strict():
    text = to_json({"values": np.float32([1.5, np.nan, np.inf]), "count": np.int64(2), "name": "\x9b层"})
    assert text.isascii()
    assert json.loads(text) == {"schema": 1, "values": [1.5, None, None], "count": 2, "name": "\x9b层"}


def test_csv_cells_stay_text():
    rows = list(csv.reader(io.StringIO(to_csv(["name", "error"], [["=1+1", -0.5], ['a,"b"\n', None]]))))
    assert rows == [["name", "error"], ["'=1+1", "-0.5"], ['a,"b"\\n', ""]]
