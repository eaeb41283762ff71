import json
from functools import partial

import pytest

from mslite_tool.profiling import benchmark
from tests.tui.driver import LARGE, driving

pytestmark = pytest.mark.anyio


async def test_a_benchmark_and_a_device_profile_each_say_whose_time_it_is(alone, tmp_path, monkeypatch):
    monkeypatch.setattr(benchmark, "Regimen", partial(benchmark.Regimen, loops=5))
    events = [
        {"cat": "Node", "name": f"{name}_kernel_time", "ts": start, "dur": length, "args": {"op_name": op}}
        for name, op, start, length in (("stem", "Conv", 0, 3000), ("fc", "Gemm", 3000, 1000))
    ]
    (tmp_path / "device.json").write_text(
        json.dumps([*events, {"cat": "Session", "name": "model_run", "ts": 0, "dur": 4000}])
    )
    async with driving(alone, LARGE) as ui:
        await ui.press("t")
        for text in (ui.bench.state.timing.title, "5 runs", "By op type", "By layer", "spread", "2.3k", "GFLOP/s"):
            assert text in ui.words
        await ui.answer("P", str(tmp_path / "device.json"))
        assert "from device.json" in ui.text
        assert ui.bench.state.costs["stem"] == 3
        assert "3.00 ms 75.0%" in ui.words
        await ui.press("T")
        assert "from device.json" not in ui.text
