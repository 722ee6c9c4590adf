"""Service hosts that have fewer links than others of their name."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from fabopt.fabric.imported.peers import name_family
from fabopt.fabric.imported.survey import ImportedFabric
from fabopt.host_lists import fold_hosts
from fabopt.wording import counted, shortened


def uneven_service_notes(fabric: ImportedFabric) -> Iterator[str]:
    """These are no faults: seven ports dealt to two managers look like eight with one lost."""
    links = np.bincount(fabric.graph.links.a).tolist()
    families = defaultdict[str, dict[str, int]](dict)
    for host in np.flatnonzero(~fabric.graph.hierarchy.is_active).tolist():
        if (name := fabric.names[host]) not in fabric.unnamed:
            families[name_family(name)][name] = links[host]
    for counts in families.values():
        fullest = max(counts, key=counts.__getitem__)
        if short := [name for name, count in counts.items() if count < counts[fullest]]:
            yield (
                f"Short of the {counted(counts[fullest], 'link')} of {fullest}: "
                f"{shortened(fold_hosts(short), 200)}. Service hosts may differ by design, so "
                "this is not listed as a fault."
            )
