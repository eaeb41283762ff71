from kernels_cy.parameters import Array
from kernels_cy.step import Step

class Attention(Step):
    def __init__(
        self,
        q: Array,
        keys: Array,
        values: Array,
        y: Array,
        length: int,
        bias: Array | None = None,
        mask: Array | None = None,
        zeroes_nan: bool = False,
    ) -> None: ...
