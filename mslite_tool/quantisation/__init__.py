"""A quantised model as a float one with quantisers that can be undone, one at a time."""
