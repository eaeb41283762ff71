"""Causes that show when samples, the rows of a batch or the frames of a stream are compared with each other."""
