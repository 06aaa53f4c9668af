"""What Linux's control groups allow this process."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path


def cgroup_limits(root: Path = Path("/")) -> Iterator[int]:
    """The memory limits that Docker, Kubernetes or SLURM have set on this process."""
    for folder in _cgroups(root, "memory"):
        for name in "memory.max", "memory.limit_in_bytes":
            with suppress(OSError, ValueError):  # no file, or the word "max"
                yield int((folder / name).read_text())


def cpu_quota(root: Path = Path("/")) -> int | None:
    """The cores' worth of time that they allow it, if they limit that."""
    quotas = []
    for folder in _cgroups(root, "cpu"):
        for names in ["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]:
            with suppress(OSError, ValueError):
                time, period = " ".join((folder / name).read_text() for name in names).split()
                quotas.append(int(time) / int(period))
    return min((max(int(quota), 1) for quota in quotas if quota > 0), default=None)


def _cgroups(root: Path, controller: str) -> Iterator[Path]:
    """The folders of this process's control groups and those above them, in both versions."""
    try:
        lines = (root / "proc/self/cgroup").read_text().splitlines()
    except OSError:  # not Linux
        return
    for _, controllers, group in (line.split(":", 2) for line in lines):
        if not controllers or controller in controllers.split(","):
            inner = Path(group.lstrip("/"))
            for folder in inner, *inner.parents:
                yield root / "sys/fs/cgroup" / controllers / folder
