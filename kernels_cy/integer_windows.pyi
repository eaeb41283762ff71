from typing import Protocol

from kernels_cy.parameters import Array, Window
from kernels_cy.step import Step

class _Neighbours(Protocol):
    @property
    def lower(self) -> Array: ...
    @property
    def upper(self) -> Array: ...
    @property
    def weight(self) -> Array: ...

class IntegerMaxPool(Step):
    def __init__(self, x: Array, y: Array, window: Window) -> None: ...

class IntegerAveragePool(Step):
    def __init__(self, x: Array, y: Array, window: Window, divisors: Array, ties_upward: bool) -> None: ...

class RealAveragePool(Step):
    def __init__(
        self, x: Array, y: Array, window: Window, divisors: Array, values: Array, scale: float, zero_point: int
    ) -> None: ...

class IntegerMean(Step):
    def __init__(
        self, x: Array, y: Array, before: int, factors: float | tuple[tuple[int, int], ...], after: int
    ) -> None: ...

class _Bilinear(Protocol):
    @property
    def rows(self) -> _Neighbours: ...
    @property
    def columns(self) -> _Neighbours: ...
    @property
    def weighing(self) -> str: ...
    @property
    def half(self) -> str: ...

class IntegerBilinear(Step):
    def __init__(self, x: Array, y: Array, rule: _Bilinear) -> None: ...
