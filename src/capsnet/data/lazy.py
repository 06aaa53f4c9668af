"""What examples share that are read or cut only when they are asked for."""

from typing import Any

import torch


class Lazy:
    """As much of a tensor [N,C,*axes] as a `Split` needs. Indexing it gives a real one."""

    dtype = torch.float32
    failures: Any = {}  # noqa: RUF012 (what is wrong with each source that was left out)
    shape = property(lambda self: torch.Size([len(self), *self.shape_of_one]))
    ndim = property(lambda self: len(self.shape))

    def __len__(self: Any) -> int:
        return len(self.rows)

    def hashes(self: Any) -> torch.Tensor:
        return torch.column_stack([torch.from_numpy(self.rows.digest), self.fingerprints()])

    def originals(self: Any) -> list[int]:
        return self.rows.digest.tolist()
