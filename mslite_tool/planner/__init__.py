"""From a graph and the types of its inputs to steps that are ready to run.

schedule    the nodes that the observed tensors need, less those that only compute constants
stage       as many of them as can be given types before running, as units
half        float16 results pass from layer to layer in float32
patterns    several units that spell out one op become that op
fusion      units absorb the scales, sums and activations that follow them
attention   two products and the softmax between them become one unit
qdq         a product or sum between a dequantisation and a quantisation becomes an integer one
outline     runs those passes, and says for which other shapes their result holds
resizing    the types of a stage's tensors for those shapes
lowering    units become kernel calls on views of buffers, which settles the layouts
template    for new shapes, one unit of each kind is lowered again, and the others follow it
keeping     plans share what is worked out from constants, such as packed weights
placement   buffers get their places in one arena
plan        lowers an outline, and places the buffers
"""
