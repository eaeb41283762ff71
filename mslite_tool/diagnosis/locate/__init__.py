"""Bisection on a device or a fused session, which shows only the few tensors that it is asked for."""
