"""The published algorithms, which pool agents of equal means and cut the other links."""
