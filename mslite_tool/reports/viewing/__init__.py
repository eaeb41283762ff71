"""Looking at tensors of any size: slices, statistics and heat maps, a block at a time."""
