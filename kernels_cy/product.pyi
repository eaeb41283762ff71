from kernels_cy.parameters import Activation, Array, Excess, Requant
from kernels_cy.step import Step

def packed_columns(columns: int) -> int: ...
def paired_lanes() -> int: ...

class Pack(Step):
    def __init__(self, w: Array, packed: Array, scale: Array | None = None) -> None: ...

class Product(Step):
    def __init__(
        self,
        a: Array,
        packed: Array,
        c: Array,
        bias: Array | None = None,
        addend: Array | None = None,
        activation: Activation = ...,
        requant: Requant | None = None,
        row_factor: int = 0,
        threads: int = 1,
    ) -> None: ...

class PairedProduct(Product):
    def __init__(
        self,
        a: Array,
        packed: Array,
        excess: Excess,
        c: Array,
        bias: Array,
        requant: Requant,
        row_factor: int = 0,
        threads: int = 1,
    ) -> None: ...

class NibbleProduct(Product):
    def __init__(
        self,
        a: Array,
        packed: Array,
        scales: Array,
        zeros: Array,
        block: int,
        c: Array,
        bias: Array | None = None,
        addend: Array | None = None,
        activation: Activation = ...,
        threads: int = 1,
    ) -> None: ...
