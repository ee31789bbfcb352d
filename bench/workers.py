"""eclusa with one worker and with two, and samples of how its processes share the work."""

from dataclasses import replace

import cpu
from contenders import Eclusa, Job
from errors import BenchError
from rig import Rig


class OneWorker(Eclusa):
    """It has two cores, so that it differs from TwoWorkers in nothing else."""

    name = "one-worker"
    port = 3136

    def __init__(self, rig: Rig, job: Job = Job()) -> None:
        super().__init__(rig, job)
        self.launcher = replace(self.launcher, cores=(*self.launcher.cores, rig.spare_core))


class TwoWorkers(OneWorker):
    name = "two-workers"
    port = 3137
    workers = 2


def shares(proxy: Eclusa) -> tuple[float, ...]:
    """CPU per request; the busiest worker's percentage of the workers' part; the keeper's part;
    and the thousands of requests a second at which that part would fill a core."""
    spent = cpu.by_process_per_request(proxy)
    by_worker = [spent[pid] for pid in proxy.ask("GET", "/v1/status")["workers"]]
    if len(by_worker) != proxy.workers:
        raise BenchError(f"{proxy.name} has {len(by_worker)} workers")
    keeper = spent[proxy.pid]
    return sum(spent.values()), 100 * max(by_worker) / sum(by_worker), keeper, 1e3 / keeper
