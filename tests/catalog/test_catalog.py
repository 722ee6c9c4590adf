from fabopt import builtin_catalog
from fabopt.catalog.catalog import SECTIONS
from fabopt.fabric.costing.link_types import link_type_of, uplink_modes
from fabopt.fabric.costing.media import market_of
from fabopt.fabric.records import TRUNK
from fabopt.instance.instance import Procurement

CATALOG = builtin_catalog()


def test_every_entry_has_its_source_and_marks_real_fields():
    for section in SECTIONS:
        for entry in getattr(CATALOG, section).values():
            assert entry.source != "user"
            assert set(entry.estimates) <= set(dict(entry))
            assert entry.builtin_price == hasattr(entry, "price_usd")


def test_every_switch_can_be_cabled_to_its_like_across_a_campus():
    media, fibers = tuple(CATALOG.media.values()), tuple(CATALOG.fibers.values())
    market = market_of(media, fibers, Procurement(), 2000)
    for switch in CATALOG.switches.values():
        speeds = {mode.gbps for mode in uplink_modes(switch)}
        links = [link_type_of(switch, switch, gbps, market, False, True) for gbps in speeds]
        assert max(link.cabling.reach_m(TRUNK) for link in links) >= 400, switch.name
    assert {medium.fiber for medium in media} <= {None, *CATALOG.fibers}


def test_every_node_meets_a_switch():
    def links(part):
        return {(mode.protocol, mode.gbps, mode.lane_gbps) for mode in part.modes}

    offered = set().union(*(links(s) for s in CATALOG.switches.values() if s.is_tried_by_default))
    for node in CATALOG.nodes.values():
        assert node.gpu in CATALOG.gpus
        assert links(CATALOG.nics[node.nic]) & offered
