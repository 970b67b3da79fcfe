"""The roster, the graph, metrics, storage and reports. Never in the path of an estimate."""
