"""Judges runs: the exact answer, errors, the threshold and findings."""
