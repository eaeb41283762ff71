from kernels_cy.parameters import Activation, Array, Requant
from kernels_cy.step import Step

class NotFinite(Exception): ...

class WinogradWeights(Step):
    def __init__(self, packed: Array, points: Array, size: int, channels: int, columns: int) -> None: ...

class Winograd(Step):
    def __init__(
        self,
        x: Array,
        weights: Array,
        y: Array,
        size: int,
        pads: tuple[int, ...],
        bias: Array | None = None,
        addend: Array | None = None,
        activation: Activation = ...,
        threads: int = 1,
    ) -> None: ...

class IntegerWinograd(Step):
    def __init__(
        self,
        x: Array,
        weights: Array,
        y: Array,
        pads: tuple[int, ...],
        zero_point: int,
        bias: Array | None,
        requant: Requant,
        threads: int = 1,
    ) -> None: ...
