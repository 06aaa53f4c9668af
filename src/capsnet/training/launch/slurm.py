"""What SLURM says of this job, and going on after it has been requeued."""

import logging
import os
import subprocess

from capsnet.runs.folder import RunFolder

log = logging.getLogger(__name__)


def job_id() -> str | None:
    return os.environ.get("SLURM_JOB_ID")


def started_tasks() -> int:
    """A batch script sees SLURM_NTASKS too, but only srun starts them, and that makes a step."""
    return int(os.environ["SLURM_NTASKS"]) if "SLURM_STEP_ID" in os.environ else 1


def run_before_requeue(folder: RunFolder, overrides: list[str]) -> RunFolder | None:
    """What this job's same command began: in `folder`, or beside it if that is named by time."""
    if not int(os.environ.get("SLURM_RESTART_COUNT", 0)):
        return None
    beside = sorted(folder.path.parent.glob(f"*/{folder.record.name}"), reverse=True)
    named = folder.record.exists()
    for run in [folder] if named else (RunFolder(record.parent) for record in beside):
        jobs = [launch.get("slurm_job") for launch in run.read_record().get("launches", [])]
        if job_id() in jobs and run.was_started_with(overrides):
            return run
    return None


def requeue() -> None:
    """Put this job back in the queue, which also ends it."""
    if job := job_id():
        log.info(f"Requeuing SLURM job {job}.")
        subprocess.run(["scontrol", "requeue", job], check=False)
