"""Random models, changes and references, against two invariants that need no list of faults.

Outputs that plainly differ never pass, and a sound model always does. ONNX Runtime says which is which.
"""
