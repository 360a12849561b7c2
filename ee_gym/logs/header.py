"""Which column of a log plays which role."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

# Names that a role is found under without a mapping, in the form that `plain` gives. The role's own name wins.
ALIASES = {
    "user": {"userid", "uid", "users", "customer", "customerid", "visitorid"},
    "item": {"itemid", "iid", "items", "ad", "adid", "productid", "movieid", "arm"},
    "clicked": {"click", "clicks", "isclick", "isclicked", "wasclicked", "hasclicked", "didclick", "clk", "label"},
    "shown": {"isshown", "wasshown", "displayed"},
    "bid": set(),
    "cpm": {"ecpm"},
    "time": {"timestamp", "ts", "datetime", "date", "eventtime"},
    "propensity": {"propensityscore", "pscore"},
}

# Names that may hold the outcome. Ignoring such a column would turn every row into a click.
OUTCOME_WORDS = {"click", "clicks", "clicked", "clk", "label", "labels", "outcome", "reward", "response", "target", "y"}
OUTCOME_WORDS |= {"converted", "conversion", "liked", "purchased", "rating", "event", "action", "feedback"}
DETAIL_WORDS = {"id", "time", "timestamp", "ts", "date", "at", "url"}  # click_time is not an outcome

Columns = Mapping[str, str | None] | str | None


def plain(name: str) -> str:
    """A column name without case, spaces or punctuation."""
    return re.sub(r"[\W_]", "", name.casefold())


def may_hold_outcome(name: str) -> bool:
    words = set(re.split(r"[\W_\d]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold()))
    return bool(words & OUTCOME_WORDS) and not words & DETAIL_WORDS


@dataclass(frozen=True)
class Schema:
    """The roles that a reader needs and can use, and the user's own column names for them (None: no such column)."""

    required: tuple[str, ...]
    optional: tuple[str, ...]
    mapping: Mapping[str, str | None]

    @classmethod
    def of(cls, required: tuple[str, ...], optional: tuple[str, ...], columns: Columns) -> "Schema":
        """`columns` maps roles to column names, as a dict or as text such as "user=visitor,clicked=label"."""
        if isinstance(columns, str):
            pairs = (pair.partition("=") for pair in columns.split(",") if pair.strip())
            columns = {role.strip(): name.strip() for role, _, name in pairs}
        mapping = {role: name or None for role, name in (columns or {}).items()}
        for role in mapping:
            if role not in required + optional:
                raise ValueError(f"columns maps a role to a column name; {role!r} is not one of {required + optional}")
        return cls(required, optional, mapping)

    def missing(self, names: Sequence[str]) -> list[str]:
        """The required or mapped columns that are not among `names`."""
        wanted = dict.fromkeys([*self.required, *(role for role, name in self.mapping.items() if name)])
        return [self.mapping.get(role) or role for role in wanted if not self._matches(role, names)]

    def locate(self, names: Sequence[str], source: str) -> dict[str, int]:
        """Each role's position among `names`."""
        if missing := self.missing(names):
            raise ValueError(
                f"{source} has no {' or '.join(map(repr, missing))} column; found {list(names)}. "
                f"Name yours with columns='{self.required[0]}=NAME,...'"
            )
        found: dict[str, int] = {}
        for role in self.required + self.optional:
            matches = self._matches(role, names)
            if len(matches) > 1:
                rivals = " and ".join(repr(names[position]) for position in matches)
                raise ValueError(f"{source}: {rivals} could each be the {role} column; pass columns='{role}=NAME'")
            if matches and matches[0] in found.values():
                raise ValueError(f"{source}: column {names[matches[0]]!r} is given two roles")
            if matches:
                found[role] = matches[0]
        if "clicked" not in found and "clicked" not in self.mapping:
            for position, name in enumerate(names):
                if position not in found.values() and may_hold_outcome(name):
                    raise ValueError(
                        f"{source}: column {name!r} may hold the outcome. Pass columns='clicked={name}' if it is 1 "
                        "for a click and 0 otherwise, or columns='clicked=' if every row is a click"
                    )
        return found

    def _matches(self, role: str, names: Sequence[str]) -> list[int]:
        if role in self.mapping:
            given = self.mapping[role]
            if given is None:
                return []
            exact = [position for position, name in enumerate(names) if name == given]
            return exact or [position for position, name in enumerate(names) if plain(name) == plain(given)]
        taken = {plain(name) for name in self.mapping.values() if name}
        free = [(position, plain(name)) for position, name in enumerate(names) if plain(name) not in taken]
        return [p for p, name in free if name == role] or [p for p, name in free if name in ALIASES[role]]
