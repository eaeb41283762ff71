"""How another model or a module computes the span that differs."""
