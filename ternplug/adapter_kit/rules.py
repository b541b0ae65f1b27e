"""The rows of the table in which an adapter says what becomes of each of its host's parameters."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from ternplug.plan import Choice, Treatment
from ternplug.support.caching import cached_property


@dataclass(frozen=True)
class Rule:
    """The treatment of some parameters. The note of a refused one gives the way out."""

    names: str  # They are separated by spaces, and "a|b" are two spellings of one parameter.
    treatment: Treatment
    note: str = ""
    values: str = ""  # If any are listed, in lower case, the rule is for them alone.
    exact: tuple[Any, ...] = ()  # These values are honoured all the same.
    # These are words in a value that ternplug cannot follow, with what approximates each.
    substitutes: Mapping[str, str] = field(default_factory=dict)
    choice: Choice | None = None  # The fast mode and a portfolio leave it alone once this is set.
    neutral: tuple[Any, ...] = ()  # These values ask for nothing, and so make no such choice.
    is_resolved: bool = True  # If so, the host sees the parameter when it resolves the config.
    warns: bool = False  # If so, the user would miss its effect, though the model is the same.

    @property
    def spellings(self) -> list[list[str]]:
        """The names of each parameter, with its main name first."""
        return [parameter.split("|") for parameter in self.names.split()]

    @cached_property
    def all_names(self) -> list[str]:
        return [name for names in self.spellings for name in names]

    def matches(self, name: str, value: Any) -> bool:
        is_listed = not self.values or str(value).lower() in self.values.split()
        return name in self.all_names and is_listed


def main_names(rules: Iterable[Rule]) -> dict[str, str]:
    """Return the main name for each spelling of each parameter."""
    return {name: names[0] for rule in rules for names in rule.spellings for name in names}


def spellings_in(main_name_of: Mapping[str, str], name: str) -> list[str]:
    """Return all the names of a parameter, the main one first, or none if it is unknown."""
    return [other for other, main in main_name_of.items() if main == main_name_of.get(name)]
