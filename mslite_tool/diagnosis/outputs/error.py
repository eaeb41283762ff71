"""How far an output is from the right one, over many samples."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from mslite_tool.diagnosis.metrics import SMALLER, table_axis
from mslite_tool.diagnosis.outputs.masks import filled, unpadded
from mslite_tool.diagnosis.outputs.writing import divergences
from mslite_tool.graph import Array, Graph
from mslite_tool.ops.attention import MASK
from mslite_tool.quantisation.probabilities import last_computation, log_odds, probability_source
from mslite_tool.tensorio.feeds import Sample

RUINED = 10 ** (-10 / 20)  # This is an SQNR of 10 dB: a tenth of the output's variance is noise.
SLIGHT = 0.1  # This is an SQNR of 20 dB.
GOOD = 0.02  # This is an SQNR of 34 dB, about that of a well-quantised 8-bit model.
ENOUGH_SAMPLES = 8  # Fewer samples prove little, since one near a decision boundary can move far in a good model.
# The spread counts as at least this share of the values' size, the finest that an 8-bit grid shows.
_LEAST_SPREAD = 2.0**-7
_UNCERTAIN = 0.05  # a probability that moves by this much near 0 changes no decision
_ODDS_FLOOR = 1e-3  # smaller probabilities decide nothing
_FEW_COLUMNS = 16  # Up to this width, each column may be a separate quantity. Wider rows are scores or embeddings.
_JOINED_COLUMNS = 2048  # A concatenated output may have this many columns, enough for any detector's boxes and classes.
_ROUNDING = 2.0**-16  # A column that varies by less than this share of its value is constant but for float32 rounding.


@dataclass
class ErrorSum:
    """The error is relative to the spread of the right values, since logits may share a large offset."""

    is_probability: bool = False
    noise: float = 0.0
    total: float = 0.0
    energy: float = 0.0
    count: int = 0
    samples: int = 0
    has_varied_inputs: bool = False  # With varied inputs, even small changes of an output are meaningful.
    joined_axis: int | None = None  # The axis of a final Concat, whose parts may be separate quantities.
    # The number of generated tokens. If there are any, the error is the root of the mean KL divergence.
    places: int = 0
    _columns: dict[int, _Columns] = field(default_factory=dict)  # by their number

    def add(self, ours: Array, right: Array) -> float:
        """Returns the sample's squared error. NaN or infinity on one side makes it infinite."""
        a, b = np.ravel(ours), np.ravel(right).astype(np.float64)
        counted = np.isfinite(b)
        if (fill := filled(b)) is not None:
            counted &= ~(fill & (a < -MASK))
        if not counted.all():
            if (np.isfinite(a) & ~np.isfinite(b) & ~(a < -MASK)).any():
                self.noise = math.inf
                return math.inf
            a, b = a[counted], b[counted]
        squares = np.square(a - b)
        axis = _column_axis(right.shape)
        joined = None if self.joined_axis is None or not right.ndim else self.joined_axis % right.ndim
        has_parts = axis is None and joined is not None and 1 < right.shape[joined] <= _JOINED_COLUMNS
        if b.size == right.size and not self.is_probability and (axis := joined if has_parts else axis) is not None:
            width = right.shape[axis]
            tables = (np.moveaxis(each.reshape(right.shape), axis, -1).reshape(-1, width) for each in (squares, b))
            self._columns.setdefault(width, _Columns(width, right.ndim == 3 or has_parts)).add(*tables)
        noise = float(np.nan_to_num(squares.sum(), nan=math.inf, posinf=math.inf))
        self.noise += noise
        self.total, self.energy = self.total + b.sum(), self.energy + float(np.vdot(b, b))
        self.count, self.samples = self.count + b.size, self.samples + 1
        return noise

    def add_logits(self, ours: Array, right: Array) -> float:
        """Add the KL divergence. Like a squared error it is quadratic in small changes, so several effects add up."""
        found = divergences(ours, right)
        self.noise, self.places = self.noise + found.sum(), self.places + len(found)
        return float(found.sum())

    @property
    def signal(self) -> float:
        """The squared spread that the error is relative to.

        It has floors, since undecided probabilities, a blank map or a single number have almost no spread.
        """
        if self.places:
            return self.places
        spread = self.energy - self.total**2 / max(self.count, 1)
        if not self.is_probability:
            return max(spread, self.energy * (1 if self.count < 4 else _LEAST_SPREAD**2))
        # The floor covers only one sample's values, or the few peaks among a detector's many scores would never count.
        doubt = _UNCERTAIN**2 * self.count / max(self.samples, 1) / 4
        return max(spread, self.energy / 2, doubt + _LEAST_SPREAD**2 * self.count + self.samples / 16)

    @property
    def error(self) -> float:
        return self.worst_part[1]

    @property
    def worst_part(self) -> tuple[tuple[int, ...], float]:
        """The small columns with the largest error, and that error; or no columns, if the whole's error is larger."""
        whole = math.sqrt(self.noise / self.signal) if self.signal else math.inf if self.noise else 0.0
        parts: list[tuple[tuple[int, ...], float]] = [((), whole)]
        for columns in self._columns.values() if len(self._columns) == 1 else ():
            parts += [(names, part.error) for names, part in columns.small(self.samples)]
            parts += columns.narrow() if self.has_varied_inputs else []
        return max(parts, key=lambda part: part[1])

    def noises_in(self, columns: tuple[int, ...]) -> list[float]:
        """Each sample's squared error in the columns of `worst_part`."""
        return [float(each[list(columns)].sum()) for each in next(iter(self._columns.values())).noises]


class OutputErrors:
    """The `ErrorSum` of each of a graph's tensors, without the padded tokens."""

    def __init__(self, graph: Graph, names: Iterable[str], has_varied_inputs: bool, by_odds: bool = False) -> None:
        """`by_odds` compares probabilities as log-odds, which is steadier because confident samples then count too."""
        flags = {name: probability_source(graph, name) is not None for name in names}
        self._odds = {name for name, is_probability in flags.items() if is_probability and by_odds}
        axes = {x: node.attrs["axis"] for x in flags if (node := last_computation(graph, x)) and node.op == "concat"}
        self.sums = {
            name: ErrorSum(x and not by_odds, has_varied_inputs=has_varied_inputs and not x, joined_axis=axes.get(name))
            for name, x in flags.items()
        }

    def add(self, sample: Sample, name: str, ours: Array, right: Array) -> float:
        """Returns the squared error. An output of another shape than the right one is infinitely wrong."""
        if ours.shape != right.shape:
            self.sums[name].noise = math.inf
            return math.inf
        if (written := sample.written) and name == written.logits:
            return self.sums[name].add_logits(written.rows(ours), written.rows(right))
        sides = (unpadded(sample, each) for each in (ours, right))
        return self.sums[name].add(*(log_odds(each, _ODDS_FLOOR) if name in self._odds else each for each in sides))

    @property
    def error(self) -> float:
        return max(each.error for each in self.sums.values())


def _column_axis(shape: tuple[int, ...]) -> int | None:
    """The axis of the columns, for a row of a few quantities or for a detector's table."""
    if len(shape) in (1, 2):
        return -1 if 1 < shape[-1] <= _FEW_COLUMNS else None
    return table_axis(shape)


class _Columns:
    """Each column's error against its own spread.

    A small one, such as scores beside boxes, would vanish in the whole's.
    """

    def __init__(self, width: int, is_table: bool) -> None:
        self._is_table = is_table  # In a table, columns are judged in groups. Otherwise each is a separate quantity.
        self.noises: list[Array] = []  # of each sample
        self._rows, self._sums = 0, np.zeros((4, width))
        self._low, self._high = np.zeros(width), np.zeros(width)

    def add(self, squares: Array, right: Array) -> None:
        self._rows += len(right)
        self.noises.append(squares.sum(0))
        self._sums += [each.sum(0) for each in (squares, right, right**2, right != 0)]
        self._low, self._high = (
            np.fmin(self._low, right.min(0, initial=0)),
            np.fmax(self._high, right.max(0, initial=0)),
        )

    def narrow(self) -> list[tuple[tuple[int, ...], float]]:
        """The error of each column that varies by only a step or two of the range that all the columns share."""
        if self._rows < ENOUGH_SAMPLES or self._is_table:
            return []
        noise, total, _, nonzero = self._sums
        spreads, extent = self._spreads, self._high.max() - self._low.min()
        is_alive = (nonzero > self._rows / 2) & (spreads > _ROUNDING * np.abs(total) / self._rows)
        chosen = np.flatnonzero(is_alive & (spreads < _LEAST_SPREAD * extent))
        return [((int(each),), math.sqrt(noise[each] / self._rows) / float(spreads[each])) for each in chosen]

    @property
    def _spreads(self) -> Array:
        return np.sqrt(np.maximum(self._sums[2] / self._rows - (self._sums[1] / self._rows) ** 2, 0))

    def small(self, samples: int) -> list[tuple[tuple[int, ...], ErrorSum]]:
        """The columns whose values are far smaller than the others' spread: grouped in a table, otherwise singly."""
        if self._rows < ENOUGH_SAMPLES:
            return []
        _, total, _, nonzero = self._sums
        spreads, sizes = self._spreads, np.maximum(self._high, -self._low)
        # Skip the columns that a ReLU keeps at zero, and the constant ones.
        is_alive = (nonzero > self._rows / 2) & (spreads > _LEAST_SPREAD * np.abs(total) / self._rows)
        small = np.flatnonzero(is_alive & (sizes < spreads.max() / SMALLER))

        def part(chosen: Array) -> ErrorSum:
            are_scores = self._is_table and self._low[chosen].min() >= 0 and self._high[chosen].max() <= 1
            sums = self._sums[:3, chosen].sum(1).tolist()
            return ErrorSum(bool(are_scores), sums[0], sums[1], sums[2], self._rows * len(chosen), samples)

        groups = [small] * bool(small.size) if self._is_table else list(small[:, None])
        return [(tuple(each.tolist()), part(each)) for each in groups]
