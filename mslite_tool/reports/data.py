"""A diagnosis as JSON and as CSV. Their field names are public."""

from __future__ import annotations

from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

from mslite_tool.diagnosis import Culprit, Diagnosis, LayerNoise, Metrics, TensorCheck
from mslite_tool.reports.task import task_json
from mslite_tool.serialising import to_csv

_METRICS = [field.name for field in fields(Metrics)]
_COLUMNS = ["name", "layer", "op", "reference_name", "matched_by", "verdict", "reason", "allowed"]


def as_json(diagnosis: Diagnosis, model: Path | None, reference: str) -> dict[str, Any]:
    numerics, results, names = diagnosis.numerics, diagnosis.results, diagnosis.sample_names
    worst, probing = results.worst_first[0], diagnosis.evidence[0].probing
    return {
        "model": model,
        "reference": reference,
        "verdict": diagnosis.verdict,
        "passed": diagnosis.passed,
        "summary": diagnosis.summary,
        "warnings": diagnosis.warnings,
        "checked": [{"check": each.topic, "status": each.status, "text": each.text} for each in diagnosis.checked],
        "results": {
            "output": results.output,
            "error": results.error,
            "worst_sample": names[worst],
            "worst_error": results.errors[worst],
        },
        "task": task_json(diagnosis),
        "could_miss": diagnosis.could_miss,
        "precision": {"name": numerics.precision.name, "source": numerics.source},
        "culprits": list(map(_culprit, diagnosis.culprits)),
        "hints": [
            {key: getattr(hint, key) for key in ("kind", "text", "tensor", "residual")} for hint in diagnosis.hints
        ],
        "tensors": list(map(_tensor, diagnosis.tensors)),
        "unchecked": diagnosis.unchecked,
        "unmatched": diagnosis.unmatched,
        "samples": len(names),
        "sample": diagnosis.comparison.sample.index + 1,
        "probe": probing.failed.name if probing and probing.failed else None,
        "quantisation": list(map(_noise, diagnosis.quantisation)),
    }


def as_csv(diagnosis: Diagnosis) -> str:
    rows = (
        [*(row[key] for key in (*_COLUMNS, *_METRICS)), *((row["local"] or {}).get(key) for key in _METRICS)]
        for row in map(_tensor, diagnosis.tensors)
    )
    return to_csv([*_COLUMNS, *_METRICS, *(f"local_{key}" for key in _METRICS)], rows)


def _culprit(culprit: Culprit) -> dict[str, Any]:
    return {
        "layer": culprit.layer and culprit.layer.name,
        "op": culprit.layer and culprit.layer.type,
        "module": culprit.origin.module or None,
        "source": culprit.origin.source or None,
        "tensor": culprit.tensor,
        "located": culprit.is_located,
        "span": [layer.name for layer in culprit.span],
        "seen_in": culprit.check.name,
        "reason": culprit.check.reason,
    }


def _tensor(check: TensorCheck) -> dict[str, Any]:
    return {
        "name": check.name,
        "layer": check.layer and check.layer.name,
        "op": check.layer and check.layer.type,
        "shape": check.shape,
        "reference_name": check.pair.theirs,
        "matched_by": str(check.pair),
        "verdict": check.verdict.value,
        "reason": check.reason or None,
        "allowed": check.allowed,
        **(asdict(check.accumulated) if check.accumulated else dict.fromkeys(_METRICS)),
        "local": check.local and asdict(check.local),
        "worst": check.worst,
    }


def _noise(noise: LayerNoise) -> dict[str, Any]:
    figures = {key: getattr(noise, key) for key in ("tensor", "sqnr_db", "share", "clipped", "effect", "keep_float")}
    return {"layer": noise.layer.name, "op": noise.layer.type, **figures}
