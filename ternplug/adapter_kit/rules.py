"""The rows of the table in which an adapter says what becomes of each of its host's parameters."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from ternplug.plan import Choice, Treatment
from ternplug.support.caching import cached_property


@dataclass(frozen=True)
class Rule:
    """The treatment of some parameters. The note of a refused one says what to do instead."""

    # Spaces separate the names, and "a|b" gives two spellings of one parameter.
    names: str
    treatment: Treatment
    note: str = ""
    # If any values are listed, in lower case, the rule is for them alone.
    values: str = ""
    # These values are honoured whatever the treatment says.
    exact: tuple[Any, ...] = ()
    # Each word in a value that ternplug cannot follow is mapped to what approximates it.
    substitutes: Mapping[str, str] = field(default_factory=dict)
    # Once the parameter is set, the fast mode and a portfolio leave this choice alone.
    choice: Choice | None = None
    # A neutral value asks for nothing, and so does not make that choice.
    neutral: tuple[Any, ...] = ()
    # The host sees a resolved parameter when it resolves the config.
    is_resolved: bool = True
    # A rule warns if the user would miss the parameter's effect, though the model is the same.
    warns: bool = False

    @property
    def spellings(self) -> list[list[str]]:
        """The names of each parameter, with its main name first."""
        return [parameter.split("|") for parameter in self.names.split()]

    @cached_property
    def all_names(self) -> list[str]:
        return [name for names in self.spellings for name in names]

    def matches(self, name: str, value: Any) -> bool:
        """Return whether the rule applies to this parameter with this value."""
        is_listed = not self.values or str(value).lower() in self.values.split()
        return name in self.all_names and is_listed


def main_names(rules: Iterable[Rule]) -> dict[str, str]:
    """Return the main name for each spelling of each parameter."""
    return {name: names[0] for rule in rules for names in rule.spellings for name in names}


def spellings_in(main_name_of: Mapping[str, str], name: str) -> list[str]:
    """Return all the names of a parameter, the main one first, or none if it is unknown."""
    return [other for other, main in main_name_of.items() if main == main_name_of.get(name)]
