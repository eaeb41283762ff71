"""What holds for every command. Pipes and signals need a real process."""

import io
import os
import re
import signal
import subprocess
import sys
from dataclasses import astuple
from pathlib import Path

import pytest
from rich.console import Console

from mslite_tool import samples
from mslite_tool.reports.table import Table

PROGRAM = [sys.executable, "-m", "mslite_tool"]


def loaded_by(*arguments):
    code = f"import sys, mslite_tool.cli as c; c.main({list(map(str, arguments))}); print(*sys.modules)"
    return set(subprocess.check_output([sys.executable, "-c", code], text=True).splitlines()[-1].split())


def test_help_loads_nothing_heavy():
    assert not loaded_by("--help") & {"numpy", "onnx", "textual", "rich"}


def test_a_headless_command_never_loads_textual():
    assert "textual" not in loaded_by("inspect", samples.TFLITE.model)


def test_misuse_points_at_the_commands_help(cli):
    result = cli("run")
    assert result.code == 2 and "mslite-tool run --help" in result.err


def test_our_own_fault_is_one_message(cli, monkeypatch):
    monkeypatch.delenv("MSLITE_TRACEBACK")
    monkeypatch.setattr("mslite_tool.session.importer_for", lambda path: path.nonsense)
    result = cli("run", "m.onnx")
    assert result.code == 2 and "MSLITE_TRACEBACK" in result.err and "Traceback" not in result.err


def test_errors_cannot_drive_the_terminal(cli):
    assert "\\x1b[2J.onnx" in cli("run", "\x1b[2J.onnx").err


@pytest.mark.parametrize("command", ["run", "inspect"])
def test_a_closed_pipe_ends_quietly(command):
    reader, writer = os.pipe()
    os.close(reader)
    arguments = [*PROGRAM, command, samples.TFLITE.model, "--input", samples.TFLITE.input]
    done = subprocess.run(arguments, stdout=writer, stderr=subprocess.PIPE, text=True)
    os.close(writer)
    assert done.returncode == 141 and "rror" not in done.stderr


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_full_disk_is_one_message():
    with Path("/dev/full").open("w") as full:
        done = subprocess.run([*PROGRAM, "inspect", samples.TFLITE.model], stdout=full, stderr=subprocess.PIPE)
    assert (done.returncode, done.stderr) == (2, b"error: No space left on device\n")


@pytest.mark.parametrize("work", ["time.sleep(600)", "hashlib.pbkdf2_hmac('sha512', b'', b'', 2**31 - 1)"])
def test_ctrl_c_stops_even_a_call_that_ignores_it(tmp_path, work):
    (plugin := tmp_path / "slow.py").write_text(f"import hashlib, time\nprint(flush=True)\n{work}")
    with subprocess.Popen(
        [*PROGRAM, "run", "m.onnx", "--plugin", plugin],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job inherits "ignore"
    ) as process:
        process.stdout.readline()
        process.send_signal(signal.SIGINT)
        assert b"Traceback" not in process.communicate(timeout=60)[1]
    assert process.returncode == 130


@pytest.mark.parametrize(
    ("number", "writer", "work"),
    [
        (signal.SIGTERM, "atomic_file", "time.sleep(600)"),
        (signal.SIGHUP, "atomic_folder", "hashlib.pbkdf2_hmac('sha512', b'', b'', 2**31 - 1)"),
    ],
)
def test_termination_leaves_no_draft(tmp_path, number, writer, work):
    (out := tmp_path / "out").mkdir()
    (plugin := tmp_path / "slow.py").write_text(
        "import hashlib, pathlib, time\nfrom mslite_tool.tensorio import writing\n"
        f"with writing.{writer}(pathlib.Path({str(out / 'result')!r})):\n    print(flush=True)\n    {work}"
    )
    with subprocess.Popen(
        [*PROGRAM, "run", "m.onnx", "--plugin", plugin],
        stdout=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),
    ) as process:
        process.stdout.readline()
        assert list(out.iterdir())
        process.send_signal(number)
    assert (process.returncode, list(out.iterdir())) == (128 + number, [])


def test_termination_ends_a_runner_and_removes_its_files(tmp_path):
    (scratch := tmp_path / "scratch").mkdir()
    os.mkfifo(pipe := tmp_path / "started")
    runner = f"sh -c 'echo $$ > {pipe}; exec sleep 600' {{model}} {{inputs}} {{outputs}}"
    command = [*PROGRAM, "calibration-diff", samples.ONNX.model, "--runner", runner]
    with subprocess.Popen(command, env=os.environ | {"TMPDIR": str(scratch)}) as process:
        child = int(pipe.read_text())
        process.terminate()
    assert (process.returncode, list(scratch.iterdir())) == (143, [])
    with pytest.raises(ProcessLookupError):
        os.kill(child, 0)


@pytest.mark.parametrize(("typed", "offered"), [("cal", "calibration-diff"), ("run m.onnx --all", "--all-layers")])
def test_the_shell_is_told_how_a_word_goes_on(typed, offered):
    asking = {"_MSLITE_TOOL_COMPLETE": "complete_bash", "COMP_WORDS": f"mslite-tool {typed}"}
    asking["COMP_CWORD"] = str(len(typed.split()))
    assert subprocess.check_output(PROGRAM, env=os.environ | asking, text=True) == f"{offered}\n"


def test_a_narrow_terminal_shortens_the_middle_of_the_widest_column():
    table = Table("Layer", ">ms")
    table.add_row("encoder/block_1/attention/output/dense", "12.5")
    console = Console(file=io.StringIO(), force_terminal=True, color_system=None, width=28, height=10)
    console.print(table)
    assert console.file.getvalue().splitlines() == ["Layer                     ms", "encoder…n/output/dense  12.5"]


def test_a_narrow_terminal_drops_spare_columns_and_never_cuts_a_figure():
    table = Table("Layer", "Op", "Empty", ">Bytes", ">ms", spare=[">Bytes"])
    table.add_row("attention/output", "FullyConnected", "", "1 KiB", "1,234,567.5")
    console = Console(file=io.StringIO(), force_terminal=True, color_system=None, width=33, height=10)
    console.print(table)
    assert console.file.getvalue().splitlines()[1] == "at…output  Fu…nected  1,234,567.5"


def test_the_version_is_the_projects(cli):
    assert re.fullmatch(r"mslite-tool \d+\.\d+\S*\n", cli("--version").out)


def test_help_has_no_parser_notation(cli):
    text = cli("help", "benchmark").out
    assert text.startswith("Usage: mslite-tool benchmark MODEL [OPTIONS]") and not set("<>{") & set(text)


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        ("m.onnx", "mslite-tool inspect m.onnx"),
        ("run m.onnx x.npy", "--input"),
        ("benchmark m.ms --loopCount=5", "--modelFile="),
        ("run m.onnx --threads 0", "'--threads': should be"),
    ],
)
def test_misuse_gets_what_was_probably_meant(cli, arguments, advice):
    assert advice in cli(*arguments.split()).err


@pytest.mark.parametrize("stream", ["stdout", "stderr"])
def test_a_closed_stream_is_no_failure(cli, monkeypatch, stream):
    with monkeypatch.context() as patch:
        patch.setattr(sys, stream, None)
        assert cli("run", samples.TFLITE.model).code == 0


def test_files_in_each_others_places_are_named_as_such(cli):
    model, _, calibration = astuple(samples.ONNX)
    assert "the model comes first" in cli("calibration-diff", calibration, model).err
    assert "a model, not a file of tensors" in cli("run", model, "--input", model).err
