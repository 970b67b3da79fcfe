"""What goes over a wire or into a settings file."""
