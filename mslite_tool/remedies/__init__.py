"""Find the cheapest changes to a quantised model that bring its outputs back, write them, and prove them.

job        from samples to a checked repair
search     which changes, in which order
retuning   those that keep a layer in integers
costs      what undoing a quantiser gives up, and what must go with it
fusion     which products ONNX Runtime runs on integers
schemes    how each layer is quantised
means      which changes can be carried out
onnx_file  the repaired model
recipes    what to tell the quantiser that made the model
"""
