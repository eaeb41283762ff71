"""Samples, the rows of a batch and the frames of a stream, held against each other."""
