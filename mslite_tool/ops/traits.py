"""What the planner and the diagnosis need to know of an op. Each op declares its own, where it is defined."""

from enum import Enum, Flag, auto


class Role(Enum):
    """What an input is to its op."""

    DATA = auto()
    WEIGHTS = auto()
    BIAS = auto()
    GEOMETRY = auto()  # a size, a scale factor or an exponent, which devices keep exact at any precision


class Trait(Flag):
    NONE = 0
    SUMS = auto()  # each result adds up many terms
    MULTIPLIES = auto()  # those terms are products of its first two inputs
    ARITHMETIC = auto()  # one of the four operations, element by element
    ACTIVATION = auto()  # what converters take for an activation, and may swap or drop
    HOSTS = auto()  # its kernel can apply the activation that follows it
    STANDALONE = auto()  # converters never fold it into the layer before
    APPROXIMATED = auto()  # runtimes compute it to an absolute error, however small its result
    ESTIMATED = auto()  # processors estimate it, or runtimes use a short series, to about 11 bits
    DECIDES = auto()  # one more digit of an input can change its result by any amount
    SELECTS = auto()  # it lists the best of many candidates, in an order that runtimes do not agree on
    FILTERS = auto()  # its values decide how many results it has
    RUN_TIME_SCALES = auto()  # it quantises or dequantises by scales that no tensor is labelled with
    CONVERTS = auto()  # all that it does is to quantise or dequantise
    RANDOM = auto()  # no two runs agree


PRODUCT = Trait.SUMS | Trait.MULTIPLIES | Trait.HOSTS | Trait.STANDALONE
WEIGHTED = (Role.DATA, Role.WEIGHTS, Role.BIAS)
