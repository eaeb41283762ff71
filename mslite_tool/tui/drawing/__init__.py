"""Lines, charts and heat maps as strips of terminal cells."""
