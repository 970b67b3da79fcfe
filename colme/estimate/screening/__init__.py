"""Which samples count. Nodes apply this to streams, and the coordinator to a table's truth."""
