"""What a user can choose, in groups, and reading it from flags and files."""
