"""Themes and pictures."""
