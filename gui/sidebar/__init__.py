"""The settings, of a built-in experiment or of the user's own work."""
