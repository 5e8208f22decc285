"""Runs a sweep's jobs through a Hydra launcher: joblib for cores, Ray for a cluster."""

import os
import re
import tempfile
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf, open_dict

from driftlab.config.compose import Launcher
from driftlab.config.hydra_internals import create_launcher

T = TypeVar("T")


def parallel_jobs(launcher: Launcher, jobs: int) -> int:
    """Return how many jobs may run at once. On a cluster of unknown size, that is all of them."""
    workers = launcher.config.hydra.launcher.get("n_jobs")
    if workers is None:
        return jobs
    return min(jobs, workers if workers > 0 else max(1, (os.cpu_count() or 1) + 1 + workers))


def launch(launcher: Launcher, work: Callable[[int], T], jobs: int) -> list[T]:
    """Call `work(number)` for each job, in the launcher's workers. `work` must be picklable."""
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    with tempfile.TemporaryDirectory(prefix="driftlab-hydra-") as scratch:
        # The bundle is the record, so Hydra's own output folders and logs are switched off.
        quiet = [
            f"hydra.sweep.dir='{scratch}'",
            "hydra.output_subdir=null",
            "hydra.job.chdir=false",
            "hydra/job_logging=none",
            "hydra/hydra_logging=none",
        ]
        config = _hydra_only_config(launcher, quiet)
        with open_dict(
            config
        ):  # copy the launcher's settings, which an experiment file may have set
            config.hydra.launcher = OmegaConf.to_container(
                launcher.config.hydra.launcher, resolve=True
            )
            if launcher.name == "ray":
                # The launcher fills this in if it is absent, and a running cluster refuses it.
                config.hydra.launcher.ray.init.setdefault("object_store_memory", None)
        plugin = create_launcher(launcher.loader, config, partial(_run_job, work))
        return [job.return_value for job in plugin.launch([[]] * jobs, initial_job_idx=0)]


def _hydra_only_config(launcher: Launcher, overrides: list[str]) -> DictConfig:
    """Return a config with only Hydra's own settings. The jobs' settings are inside `work`."""
    given = launcher.config.hydra.overrides.hydra
    kept = [override for override in given if not re.match(r"[+~]*hydra[./]launcher", override)]
    return launcher.loader.load_configuration("config", kept + overrides, RunMode.MULTIRUN)


def _run_job(work: Callable[[int], T], _config: Any) -> T:
    return work(HydraConfig.get().job.num)
