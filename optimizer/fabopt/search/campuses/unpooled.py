"""Hot spares that serve only their own campus, before the campuses have their sizes."""

from dataclasses import replace

from fabopt.instance.running import Reliability
from fabopt.performance.failures import Exposure, Pool, Training
from fabopt.performance.goodput import AMPLE_SPARES, pool_hosts
from fabopt.search.campuses.splits import in_proportion
from fabopt.search.sizing import Formula, Occupancy, Sizing


class Unpooled(Sizing):
    """As if the nodes lay on so many equal campuses. Its goodputs are guesses, and no bounds."""

    def __init__(self, own: Sizing, campuses: int) -> None:
        super().__init__(own.servers, own.active_nodes, own.spare_nodes)
        self._campuses = campuses

    def _with_pool(
        self, formula: Formula, task: int, occupancy: Occupancy, exposure: Exposure, spares: int
    ) -> float:
        count = min(-(-occupancy.nodes * self._campuses // self.active_nodes), occupancy.nodes)

        def split(settings: Reliability, parts: Exposure, training: Training, own: int) -> float:
            nodes = in_proportion(training.nodes, [1] * count)
            hosts = in_proportion(pool_hosts(training, own), nodes)
            training = replace(training, pools=tuple(map(Pool, nodes, hosts)))
            return formula(settings, parts, training, own)

        is_split = count > 1 and spares < AMPLE_SPARES
        return super()._with_pool(split if is_split else formula, task, occupancy, exposure, spares)
