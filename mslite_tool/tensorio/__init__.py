"""Tensors to and from files and text. Importing the package itself loads nothing."""
