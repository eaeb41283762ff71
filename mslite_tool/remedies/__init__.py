"""Find the cheapest changes to a model that bring its outputs back, write them, and prove them.

job          from samples to a checked repair
search       the order of the remedies, and the rule for keeping one
progress     the changes so far, and what is left of each quantiser's effect
ranges       ranges that cover the samples
balancing    ranges with the least harm from clipping and rounding
tails        what clipping costs
equalising   scale moved between neighbouring layers
rounding     weights rounded so that their errors cancel
biases       biases that make up for the mean errors
widening     more bits, and float
float16      the layers of a float16 model that need float32
sums         the sums within an op that may overflow float16
alternatives wider integers or plain 8 bits, where they would be better
steps        what a repair is made of
by_hand      the changes that a user picks one by one
constraints  which changes can be carried out
costs        what widening gives up, and what must go with it
fusion       which products ONNX Runtime runs on integers
schemes      how each layer is quantised
judge        the task's own figure
on_runtime   the written file on its format's runtime
files        the repaired model, in each format
recipes      what to tell the quantiser that made the model
"""
