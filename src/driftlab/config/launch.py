"""Runs a sweep's jobs through a Hydra launcher: joblib for cores, Ray for a cluster."""

import os
import re
import tempfile
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

from hydra._internal.callbacks import Callbacks
from hydra.core.hydra_config import HydraConfig
from hydra.core.plugins import Plugins
from hydra.types import HydraContext, RunMode
from omegaconf import DictConfig, OmegaConf, open_dict

from driftlab.config.compose import Launcher

T = TypeVar("T")


def parallel_jobs(launcher: Launcher, jobs: int) -> int:
    """The most jobs that may run at once. A cluster's size is not known, so there it is all."""
    workers = launcher.config.hydra.launcher.get("n_jobs")
    if workers is None:
        return jobs
    return min(jobs, workers if workers > 0 else max(1, (os.cpu_count() or 1) + 1 + workers))


def launch(launcher: Launcher, work: Callable[[int], T], jobs: int) -> list[T]:
    """Call `work(number)` for each job, in the launcher's workers. `work` travels by pickle."""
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
        config = _plain_config(launcher, quiet)
        with open_dict(config):  # as it was composed, from an experiment file or from overrides
            config.hydra.launcher = OmegaConf.to_container(
                launcher.config.hydra.launcher, resolve=True
            )
            if launcher.name == "ray":
                # The launcher fills this in if it is absent, and a running cluster refuses it.
                config.hydra.launcher.ray.init.setdefault("object_store_memory", None)
        context = HydraContext(config_loader=launcher.loader, callbacks=Callbacks(config))
        plugin = Plugins.instance().instantiate_launcher(
            hydra_context=context, task_function=partial(_numbered, work), config=config
        )
        return [job.return_value for job in plugin.launch([[]] * jobs, initial_job_idx=0)]


def _plain_config(launcher: Launcher, overrides: list[str]) -> DictConfig:
    """What a launcher composes again for each job. The jobs' own settings travel apart."""
    given = launcher.config.hydra.overrides.hydra
    kept = [override for override in given if not re.match(r"[+~]*hydra[./]launcher", override)]
    return launcher.loader.load_configuration("config", kept + overrides, RunMode.MULTIRUN)


def _numbered(work: Callable[[int], T], _config: Any) -> T:
    return work(HydraConfig.get().job.num)
