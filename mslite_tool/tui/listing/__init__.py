"""The layer list: a tree of entries, the part of it that is shown, the lines of the graph, and the rows' text."""
