"""From the names in an instance to the parts and models that they stand for."""

from collections.abc import Mapping
from typing import Any

from fabopt.catalog.catalog import ENTRY_TYPES, SECTIONS, Catalog, Section, builtin_catalog
from fabopt.catalog.lookup import known_name, nearest_names
from fabopt.catalog.model_shape import ModelShape
from fabopt.catalog.parts import Entry
from fabopt.errors import InputError
from fabopt.instance.instance import Instance
from fabopt.instance.job import Job
from fabopt.instance.validation import validate, within

_REFERENCES: tuple[tuple[Section, str, Section], ...] = (
    ("nodes", "gpu", "gpus"),
    ("nodes", "nic", "nics"),
    ("media", "fiber", "fibers"),
)


def catalog_of(instance: Instance) -> Catalog:
    """The built-in catalog with the instance's own parts and prices laid over it."""
    overlay = instance.catalog
    builtin = builtin_catalog()
    if not any(value for _, value in overlay):
        return builtin
    sections: dict[str, dict[str, Entry]] = {}
    for section in SECTIONS:
        own = {
            name: _entry(section, name, patch) for name, patch in getattr(overlay, section).items()
        }
        sections[section] = own if section in overlay.only else getattr(builtin, section) | own
    # `only` limits what the solver may pick, and the side networks' switches are not picked.
    for network in instance.networks.present().values():
        for name in network.switch_names:
            if name in builtin.switches and name not in sections["switches"]:
                sections["switches"][name] = builtin.switches[name].model_copy(
                    update={"compute": False}
                )
    _link_references(sections)
    return Catalog.model_validate(sections | {"time_model": overlay.time_model})


def model_of(job: Job, catalog: Catalog) -> ModelShape:
    """The shape of the model that a job trains."""
    if isinstance(job.model, ModelShape):
        return job.model
    with within(f"job {job.name}"):
        return catalog.models[known_name(job.model, catalog.models, "model")]


def _entry(section: Section, name: str, patch: Mapping[str, Any]) -> Entry:
    builtin: dict[str, Entry] = getattr(builtin_catalog(), section)
    changes = {field: value for field, value in patch.items() if field != "based_on"}
    fields: dict[str, Any] = {}
    if "based_on" in patch:
        with within(f"catalog.{section}.{name}.based_on"):
            base = builtin[known_name(str(patch["based_on"]), builtin, "built-in part")]
        fields = _inherited(base, changes) | {"part_numbers": ()}
    elif name in builtin:
        fields = _inherited(builtin[name], changes)
    at = ("catalog", section, name)
    try:
        return validate(ENTRY_TYPES[section], fields | changes | {"name": name}, at)
    except InputError as error:
        if fields or not (near := nearest_names(name, builtin, 1)):
            raise
        raise InputError(
            f"catalog.{section}.{name}: is not built in, so it needs every field of a new part; "
            f"did you mean {near[0]!r}?\n{error}"
        ) from None


def _inherited(base: Entry, changes: Mapping[str, Any]) -> dict[str, Any]:
    """A built-in entry's fields, with its credit and estimate marks true to what is left of it."""
    fields = dict(base)
    fields.pop("named_only", None)  # The instance has named it.
    replaced = set(changes)
    if "price_usd" in changes:
        fields["builtin_price"] = False
        if "branded_usd" in fields:  # The user's price is what the user pays, on any switch.
            fields["branded_usd"] = None
            replaced.add("branded_usd")
    fields["own_prices"] = tuple(field for field in fields if field in replaced and "usd" in field)
    fields["estimates"] = tuple(field for field in base.estimates if field not in replaced)
    if changes:
        fields["source"] = f"The user's {', '.join(sorted(changes))}. Otherwise: {base.source}"
    return fields


def _link_references(sections: dict[str, dict[str, Entry]]) -> None:
    """Spell the parts that entries name as the catalog does."""
    for section, field, target in _REFERENCES:
        for name, entry in sections[section].items():
            given = getattr(entry, field)
            if given is None or given in sections[target]:
                continue
            builtin = getattr(builtin_catalog(), target)
            with within(f"catalog.{section}.{name}.{field}"):
                found = known_name(given, builtin | sections[target], field)
            # A part that another is made of outlives `only`.
            sections[target].setdefault(found, builtin.get(found))
            sections[section][name] = entry.model_copy(update={field: found})
