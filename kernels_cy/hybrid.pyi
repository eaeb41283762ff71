from kernels_cy.parameters import Array
from kernels_cy.step import Step

class QuantizeRows(Step):
    def __init__(self, x: Array, steps: Array, scales: Array, symmetric: bool) -> None: ...

class Extremes(Step):
    def __init__(self, x: Array, y: Array) -> None: ...

class QuantizeToFit(Step):
    def __init__(self, x: Array, extremes: Array, y: Array, scale: Array, zero: Array) -> None: ...

class ScaleSums(Step):
    def __init__(
        self, sums: Array, x_scales: Array, w_scales: Array, bias: Array | None, y: Array, in_turn: bool
    ) -> None: ...
