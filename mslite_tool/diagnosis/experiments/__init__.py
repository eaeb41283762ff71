"""One engine for all experiments: edit the graph, rerun it from the first change, and score it on samples."""
