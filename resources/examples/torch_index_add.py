"""PyTorch's index_add_, which on a GPU adds with atomics.

ulpscope check torch_index_add.py:scatter --terms torch_index_add.py:terms
ulpscope check torch_index_add.py:deterministic --terms torch_index_add.py:terms
"""

import torch

CELLS = 1024
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
_seeded = torch.Generator().manual_seed(0)
INDEX = torch.randint(CELLS, (200_000,), generator=_seeded).to(DEVICE)
VALUES = torch.randn(len(INDEX), generator=_seeded).to(DEVICE)


def terms() -> dict[str, torch.Tensor]:
    return {"index": INDEX, "values": VALUES}


def scatter() -> torch.Tensor:
    return torch.zeros(CELLS, device=DEVICE).index_add_(0, INDEX, VALUES).reshape(32, 32)


def deterministic() -> torch.Tensor:
    """It repeats, and still rounds."""
    torch.use_deterministic_algorithms(True)
    return scatter()
