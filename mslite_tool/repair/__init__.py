"""Find the cheapest changes to a quantised model that bring its outputs back, write them, and prove them.

job        from samples to a checked repair
costs      what undoing a quantiser gives up
search     which changes, in which order
onnx_file  the repaired model
recipes    the list, for the quantiser that made the model
"""
