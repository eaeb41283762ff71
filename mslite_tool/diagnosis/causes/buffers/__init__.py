"""Buffers read with the wrong layout, type or length, whether they hold inputs, outputs or weights."""
