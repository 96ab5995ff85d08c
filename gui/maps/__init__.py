"""The heatmaps, with their keys and the controls that choose what they show."""
