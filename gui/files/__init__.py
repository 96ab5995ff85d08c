"""Opening the user's work, and saving results."""
