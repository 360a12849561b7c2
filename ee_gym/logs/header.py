"""Which column of a log plays which role."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

from ee_gym.logs.rules import Rule, readings

# Names that a role is found under without a mapping, in the form that `plain` gives. The first group to match wins.
NAMES = {
    "user": ({"user"}, {"userid", "uid", "users", "customer", "customerid", "visitorid", "reviewerid"}),
    "item": ({"item"}, {"itemid", "iid", "items", "ad", "adid", "productid", "movieid", "arm"}, {"asin"}),
    "clicked": (
        {"clicked"},
        {"click", "clicks", "isclick", "isclicked", "wasclicked", "hasclicked", "didclick", "clk", "label"},
    ),
    "shown": ({"shown"}, {"isshown", "wasshown", "displayed"}),
    "reward": ({"reward"},),
    "bid": ({"bid"},),
    "cpm": ({"cpm"}, {"ecpm"}),
    "time": ({"time", "timestamp", "ts", "datetime", "eventtime"},),
    "date": ({"date"},),
    "propensity": ({"propensity"}, {"propensityscore", "pscore"}),
    "position": ({"position"},),
    "weight": ({"weight"}, {"sampleweight"}),
}
FLAG_ROLES = ("clicked", "shown")  # these may be given by a rule
OTHER_COLUMNS = "*"
SIGNS = set("<>=!~:")  # unlike other punctuation, these change what a choice means: "rating=" is not "rating"

Columns = Mapping[str, str | int | None] | str | None
Features = Sequence[str | int] | str | None


@lru_cache(maxsize=2**16)
def plain(name: str) -> str:
    """A column name without case, spaces or punctuation."""
    return re.sub(r"[\W_]", "", name.casefold())


def usual_role(name: str) -> str | None:
    """The role that a column of this name has without a mapping."""
    return next((role for role, groups in NAMES.items() if any(plain(name) in group for group in groups)), None)


def is_row_number(name: str) -> bool:
    """Whether this is how pandas names the index that it saves."""
    return re.fullmatch(r"|Unnamed: \d+|__index_level_\d+__", name) is not None


@dataclass(frozen=True)
class Layout:
    """What each column of one file or frame is for, by its position."""

    roles: dict[str, int]
    rules: dict[str, Rule]
    features: list[int]
    ignored: list[int]


@dataclass(frozen=True)
class Schema:
    """What a reader needs and can use, and the user's own columns for it: a name, a position, or None for no column."""

    required: tuple[str, ...]
    optional: tuple[str, ...]
    mapping: Mapping[str, str | int | None]
    features: tuple[str | int, ...]
    takes_columns: bool = True  # whether the caller has a `columns` option to advise

    @classmethod
    def of(
        cls, required: tuple[str, ...], optional: tuple[str, ...], columns: Columns, features: Features = None
    ) -> "Schema":
        """`columns` is a dict or text, as "user=visitor,clicked=rating>=4", and `features` a list or "age,city"."""
        if isinstance(columns, str):
            columns = _parse_columns(columns)
        if not isinstance(columns, Mapping | None):
            raise ValueError(f"columns maps roles to column names, as in 'item=sku,clicked=label', not {columns!r}")
        if isinstance(features, str):
            features = [_name_or_position(name) for name in features.split(",") if name.strip()]
        mapping = {role: None if name == "" else name for role, name in (columns or {}).items()}
        if "reward" not in optional and "clicked" not in mapping and mapping.get("reward") is not None:
            mapping["clicked"] = mapping.pop("reward")  # as in `_usual`
        for role, name in mapping.items():
            if role not in required + optional:
                raise ValueError(f"columns maps a role to a column name; {role!r} is not one of {required + optional}")
            if name is None and role in required:
                raise ValueError(f"the {role} column is needed, and cannot be ruled out")
        if mapping.get("time", "") is None:
            mapping.setdefault("date", None)
        schema = cls(required, optional, mapping, () if features is None else tuple(features))
        for name in schema._named():
            if not isinstance(name, str | int):
                raise ValueError(f"give a column by its name or its position, not {name!r}")
        return schema

    @property
    def headerless(self) -> bool:
        """Whether the required columns are given by position, which says that a text file has no header."""
        return bool(self.required) and all(isinstance(self.mapping.get(role), int) for role in self.required)

    @property
    def names_a_column(self) -> bool:
        """Whether a header can be told from other lines by a name that it must hold."""
        return bool(self.required or self._named())

    def _named(self) -> list[str | int]:
        given = [name for name in self.mapping.values() if name is not None]
        return given + [name for name in self.features if name != OTHER_COLUMNS]

    def missing(self, names: Sequence[str]) -> list[str | int]:
        """The required, mapped or feature columns that are not among `names`."""
        absent: list[str | int] = [
            role for role in self.required if role not in self.mapping and not self._usual(role, names)
        ]
        absent += [name for role, name in self.mapping.items() if name is not None and not self._mapped(role, names)[0]]
        return absent + [name for name in self.features if name != OTHER_COLUMNS and not _find(name, names)]

    def locate(self, names: Sequence[str], source: str) -> Layout:
        if missing := self.missing(names):
            raise ValueError(f"{source} has no {' or '.join(map(repr, missing))} column; {self._advice(names)}")
        roles: dict[str, int] = {}
        rules: dict[str, Rule] = {}
        for role in self.required + self.optional:
            matches, rule = self._mapped(role, names) if role in self.mapping else (self._usual(role, names), None)
            if len(matches) > 1:
                rivals = " and ".join(repr(names[position]) for position in matches)
                raise ValueError(f"{source}: {rivals} could each be the {role} column; pass columns='{role}=NAME'")
            if matches:
                roles[role] = matches[0]
            if rule:
                rules[role] = rule
        whole = [position for role, position in roles.items() if role not in rules]  # a rule may share its column
        for position in whole:
            if whole.count(position) > 1:
                raise ValueError(f"{source}: column {names[position]!r} is given two roles")
        features = self._features(names, roles, source)
        used = {*roles.values(), *features}
        return Layout(roles, rules, features, [position for position in range(len(names)) if position not in used])

    def _advice(self, names: Sequence[str]) -> str:
        found = f"found {[name[:40] for name in names[:20]]}" + (" and others" if len(names) > 20 else "")
        if not self.required or not set(self.required) <= NAMES.keys():
            return found
        if not self.takes_columns:
            return f"{found}. Give the column the heading {self.required[0]!r}"
        positions = ",".join(f"{role}={position}" for position, role in enumerate(self.required))
        return (
            f"{found}. Name yours with columns='{self.required[0]}=NAME,...', "
            f"or for a file with no header give their positions, as in columns='{positions},...'"
        )

    def _features(self, names: Sequence[str], roles: dict[str, int], source: str) -> list[int]:
        chosen: list[int] = []
        for name in self.features:
            if name == OTHER_COLUMNS:
                others = (position for position in range(len(names)) if position not in roles.values())
                chosen += [position for position in others if not is_row_number(names[position])]
            else:
                chosen += _find(name, names)
        taken: dict[str, int] = {}
        for position in chosen:
            if taken.setdefault(names[position], position) != position:
                raise ValueError(f"{source} has two columns named {names[position]!r}")
            if position in (roles.get("clicked"), roles.get("reward")):
                raise ValueError(f"{source}: column {names[position]!r} holds the outcome, so it cannot be a feature")
        return list(taken.values())

    def _mapped(self, role: str, names: Sequence[str]) -> tuple[list[int], Rule | None]:
        """The columns that fit the user's choice for a role, and the rule that it states, if it is one."""
        given = self.mapping[role]
        if given is None:
            return [], None
        if role in FLAG_ROLES and isinstance(given, str) and given not in names:
            for name, rule in readings(given):
                if matches := _find(_name_or_position(name), names):
                    return matches, rule
        return _find(given, names), None

    def _usual(self, role: str, names: Sequence[str]) -> list[int]:
        """The columns that have one of a role's usual names, and that the user has given no other role."""
        taken = {position for other in self.mapping for position in self._mapped(other, names)[0]}
        groups = NAMES[role]
        if role == "clicked" and "reward" not in self.optional:  # a reader of clicks alone takes a reward of 0 or 1
            groups += NAMES["reward"]
        for group in groups:
            if matches := [place for place, name in enumerate(names) if plain(name) in group and place not in taken]:
                return matches
        return []


def _parse_columns(text: str) -> dict[str, str | int]:
    columns: dict[str, str | int] = {}
    for pair in filter(str.strip, text.split(",")):
        role, equals, name = map(str.strip, pair.partition("="))
        if not equals:
            raise ValueError(f"columns needs ROLE=NAME, not {pair!r}. Divide a rule's values with |, as in event:a|b")
        if role in columns:
            raise ValueError(f"columns gives {role!r} twice")
        columns[role] = _name_or_position(name)
    return columns


def _name_or_position(text: str) -> str | int:
    return int(text) if text.strip().isdecimal() else text.strip()


def _find(given: str | int, names: Sequence[str]) -> list[int]:
    """The columns with this very name or, failing that, at this position or with this name in another spelling."""
    if exact := [position for position, name in enumerate(names) if name == str(given)]:
        return exact
    if isinstance(given, int):
        return [given] if 0 <= given < len(names) else []
    signs = set(given) & SIGNS
    return [place for place, name in enumerate(names) if plain(name) == plain(given) != "" and signs <= set(name)]
