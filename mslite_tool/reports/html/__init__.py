"""Reports as one self-contained page. Each module gives a `Page` to one template; names in it are always escaped."""
