"""Real clusters for tests. The pytest fixtures are in `plugin`; see docs/testing.md."""
