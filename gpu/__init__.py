"""Everything that computes. Nothing here imports Qt."""

__all__: list[str] = []
