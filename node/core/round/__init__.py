"""One round for the K agents of a node."""
