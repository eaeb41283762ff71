"""A diagnosis as text, JSON and CSV, and the plots that the command line and the TUI share."""
