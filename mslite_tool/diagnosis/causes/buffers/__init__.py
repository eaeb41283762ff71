"""The same values in another place, type or extent of a buffer: on the way in, on the way out, or in a weight."""
