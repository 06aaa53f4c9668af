"""How much memory there is, and refusing a job that needs more."""

import psutil

from capsnet.core.cgroups import cgroup_limits
from capsnet.errors import InputError


def host_memory() -> int:
    """The bytes that this job may use. Not the free ones, on which two ranks could disagree."""
    return min([psutil.virtual_memory().total, *cgroup_limits()])


def gigabytes(size: float) -> str:
    return f"{size / 1e9:,.1f} GB"


def require_memory(needed: float, job: str, fix: str) -> None:
    if needed > (present := host_memory()):
        raise InputError(
            f"{job} needs about {gigabytes(needed)} of memory, and there is "
            f"{gigabytes(present)}. {fix}"
        )
