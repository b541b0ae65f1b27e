"""Bringing the description in an older model file up to the present format."""

from typing import Any

from ternplug.data.tuning import DEFAULT_UNSEEN_BASIS

_Record = dict[str, Any]


def upgrade(description: _Record) -> None:
    """Add the fields that the file lacks, with the values under which it scores as it did.

    Each version has only added fields, so a file's number is not needed to tell what it lacks.
    """
    model, schema = description["model"], description["model"]["schema"]

    # Files before version 3 may lack these fields.
    _add_lacking(model, class_threshold=0.5, quantiles=[])
    for lookup in model["lookups"]:
        _add_lacking(lookup, credit=[])
    for column in schema["columns"]:
        _add_lacking(column, unused_labels=[], unseen_share=None, is_ignored=False)

    # Files before version 4 lack these fields.
    _add_lacking(model, has_offset=_lists_offset(description["extras"]) or None, offset_column=None)
    _add_lacking(model, profiles=[])
    _add_lacking(schema, reads_as_host=True, zero_is_missing=False, notation={})
    for column in schema["columns"]:
        _add_lacking(column, lacks_zeros=False, unseen_basis=DEFAULT_UNSEEN_BASIS, date_part=None)


def _add_lacking(record: _Record, **fields: Any) -> None:
    record |= fields | record


def _lists_offset(extras: _Record) -> bool:
    """Return whether the saved `settings_` tell of an offset, as those of version 3 did."""
    match extras:
        case {"settings": {"$tuple": rows}}:
            return any(row["$tuple"][0] == "offset" for row in rows)
    return False
