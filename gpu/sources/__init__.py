"""The user's own work: their files and their code."""
