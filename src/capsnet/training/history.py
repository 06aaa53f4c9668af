"""What a module has logged, which its checkpoints keep for metrics.json and the learning curves."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from lightning import Trainer

from capsnet.tasks.metrics import Totals


@dataclass
class History:
    """What a user logs as `train/*`, `val/*` or `test/*` joins it, and wins over ours."""

    results: dict[str, float] = field(default_factory=dict)  # the latest value of each metric
    curves: dict[str, list[tuple[int, float]]] = field(default_factory=dict)  # each (step, value)
    exact: dict[str, float] = field(default_factory=dict)  # ours, which are alike on all ranks
    by_loader: list[dict[str, float]] = field(default_factory=list)  # of the loaders that are done

    def add(
        self, trainer: Trainer, stage: str, results: Mapping[str, float], step: int
    ) -> dict[str, float]:
        """Note a stage's results, and return by full name those that the user has not logged."""
        users = self._users(trainer, f"{stage}/")
        ours = {f"{stage}/{k}": v for k, v in results.items() if f"{stage}/{k}" not in users}
        self.exact |= ours
        self.results |= ours | users
        for name, value in (ours | users).items():
            curve = self.curves.setdefault(name, [])
            if not curve or curve[-1][0] != step:
                curve.append((step, value))
        return ours

    def latest(self, trainer: Trainer, *prefixes: str) -> dict[str, float]:
        self.results |= self._users(trainer, *prefixes or ("train/", "val/", "test/"))
        return dict(self.results)

    def turn_to_loader(self, index: int, totals: Totals) -> None:
        while len(self.by_loader) < index:
            self.by_loader.append(totals.take())

    def of_all_loaders(self, totals: Totals) -> dict[str, float]:
        """With several, a name ends in `/dataloader_idx_N`, as in Lightning."""
        loaders, self.by_loader = [*self.by_loader, totals.take()], []
        ending = "/dataloader_idx_{}" if len(loaders) > 1 else ""
        return {k + ending.format(n): v for n, each in enumerate(loaders) for k, v in each.items()}

    def _users(self, trainer: Trainer, *prefixes: str) -> dict[str, float]:
        logged = trainer.callback_metrics.items()
        return {k: float(v) for k, v in logged if k.startswith(prefixes) and k not in self.exact}


def is_logging_step(trainer: Any, batch_idx: int) -> bool:
    """Whether this training batch is an epoch's last, the run's last, or due by the interval."""
    done, step = batch_idx + 1, trainer.global_step + 1
    due = step % max(trainer.log_every_n_steps, 1) == 0 or step == trainer.max_steps
    last = done == trainer.num_training_batches or trainer.is_last_batch
    return last or (due and done % trainer.accumulate_grad_batches == 0)
