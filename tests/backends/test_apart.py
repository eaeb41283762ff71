import os
import signal

import pytest

from mslite_tool.backends import Crash
from mslite_tool.backends.apart import Apart
from mslite_tool.runtime.work import Work


def test_a_crash_ends_only_that_call():
    with Apart() as apart:
        first = apart.call(Work(), os.getpid)
        with pytest.raises(Crash, match="Segmentation fault"):
            apart.call(Work(), signal.raise_signal, signal.SIGSEGV)
        assert apart.call(Work(), os.getpid) not in (first, os.getpid())


def test_what_native_code_prints_is_kept_from_the_terminal(capfd):
    with Apart() as apart:
        apart.call(Work(), os.write, 2, b"loading\n\x1b[31mkernel not found\x1b[0m\ndone\n")
        assert apart.last_words == "kernel not found"
    assert capfd.readouterr() == ("", "")


def test_the_process_ends_with_its_owner():
    with Apart() as apart:
        child = apart.call(Work(), os.getpid)
    with pytest.raises(ProcessLookupError):
        os.kill(child, 0)
