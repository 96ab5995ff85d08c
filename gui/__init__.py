"""Everything that draws. Nothing here imports CuPy."""

__all__: list[str] = []
