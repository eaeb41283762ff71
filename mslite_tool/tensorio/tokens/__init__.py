"""Text as the input of a model: its tokens, and all that goes with them."""
