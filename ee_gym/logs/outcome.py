"""Whether a column that has no role may hold the outcome, judged by its values.

In a log without a `clicked` column every row is a click, which is wrong if another column says what each row was.
"""

import re
from typing import NamedTuple

from ee_gym.logs.cells import NO, YES, has_value
from ee_gym.logs.header import is_row_number, usual_role
from ee_gym.logs.parts import TEXT
from ee_gym.logs.table import Selected, Table, listed

SAMPLE = 50_000  # rows of a larger log that are looked at first
RARE = 30  # a column that differs from its commonest value in fewer sampled rows is judged on every row
SLACK = 0.05  # the share of rows that may break a pattern, and the chance that it may have arisen by luck
MOST_LABELS, MOST_CODES = 50, 12  # the most values that an outcome has, in words and in codes such as 7 or "e7"

DATE = r"^(\w+,? ){0,2}\d{1,4}([-/.]\w{1,3}[-/.]\d|:\d\d|,? \d{4}| [A-Za-z]{3,9},? \d\d)"
AMOUNT = r"-?[$€£¥]?\d+(,\d{3})*([.,]\d+)? ?[\pL%$€£¥]{0,7}"  # such as $1,200.50 or 35 sec
NUMBER = "try_cast(translate(value, ',$€£%', '.') AS DOUBLE)"
KINDS = {
    "empty": "value IS NULL",
    "numbers": f"{NUMBER} IS NOT NULL",
    "whole": f"{NUMBER} % 1 = 0",
    "amounts": f"regexp_full_match(value, '{AMOUNT}')",
    "stamps": f"abs({NUMBER}) >= 1e7 OR regexp_matches(value, '{DATE}')",  # times, and long numeric ids
    "intervals": r"regexp_full_match(value, '\(.+, .+\]|\[.+, .+\)')",
    "phrases": f"contains(value, ' ') AND NOT regexp_matches(value, '{DATE}')",
    "long": f"(length(value) > 30 OR value LIKE '% % % %') AND NOT regexp_matches(value, '{DATE}')",
    "words": r"regexp_full_match(value, '[\pL_.:-]+')",
    "codes": r"regexp_matches(value, '\d')",
}


class Profile(NamedTuple):
    """Counts of a column's rows: all, those of its commonest value, and those of each of KINDS."""

    rows: int
    commonest: int
    distinct: int  # values, other than empty
    empty: int
    numbers: int
    whole: int
    amounts: int
    stamps: int
    intervals: int
    phrases: int
    long: int
    words: int
    codes: int


def refuse_hidden_outcome(table: Table) -> None:
    """Raise a ValueError, with the ways out, if an unused column may say which rows are clicks."""
    ruled_out = [role for role, name in table.schema.mapping.items() if name is None]
    names = [name for name in table.unused if usual_role(name) not in ("position", *ruled_out)]
    if table.size > 1:  # a single row cannot show that a column keeps to one value
        names = [name for name in names if name not in table.constant]
    step = max(1, table.size // SAMPLE)
    suspects, unsettled = _judge(table, names, step)
    if unsettled and not suspects:
        suspects, _ = _judge(table, _varying(table, unsettled), 1)
    if suspects:
        (name, advice), *others = suspects.items()
        also = f" So may {listed([other for other, _ in others])}." if others else ""
        raise ValueError(
            f"{table.source}: column {name!r} may hold the outcome, and without it every row would be a click.{also} "
            f"{advice}, or columns='clicked=' if every row is a click"
        )


def _judge(table: Table, names: list[str], step: int) -> tuple[dict[str, str], list[str]]:
    """On one row in `step`: advice on each column that may hold the outcome, and the columns that need more rows."""
    suspects, unsettled = {}, []
    if names:
        columns = [table.role_positions["user"], table.role_positions["item"], *(table.unused[name] for name in names)]
        table.load("unused", [Selected(at, TEXT) for at in columns], step)
    for index, name in enumerate(names, 2):
        table.db.execute(
            f"""CREATE OR REPLACE TABLE judged AS SELECT DISTINCT v0 AS who, v1 AS what,
            CASE WHEN {has_value(f"trim(v{index})")} THEN trim(v{index}) END AS value
            FROM unused"""
        )
        profile = _profile(table)
        if step > 1 and profile.rows - profile.commonest < RARE:
            unsettled.append(name)
        elif (
            (table.size == 1 or profile.commonest < profile.rows)
            and _looks_like_outcome(profile, name)
            and not _is_descriptive(table)
        ):
            suspects[name] = _advice(table, name, profile)
    return suspects, unsettled


def _varying(table: Table, names: list[str]) -> list[str]:
    """The columns that have more than one value anywhere in the log. This keeps no rows in memory."""
    coded = ((name, table.coded_by_source(table.unused[name])) for name in names)
    names = [name for name, column in coded if column is None or len(column.cells) > 1]
    if not names:
        return []
    extremes = "[min(coalesce({0}, '')), max(coalesce({0}, ''))]".format
    table.load("ranges", [Selected(table.unused[name], TEXT, extremes, "VARCHAR[]") for name in names])
    ranges = zip(*table.db.execute("FROM ranges").fetchall(), strict=True)
    return [name for name, ends in zip(names, ranges, strict=True) if len({end for pair in ends for end in pair}) > 1]


def _profile(table: Table) -> Profile:
    kinds = ", ".join(f"sum(CASE WHEN {KINDS[kind]} THEN n ELSE 0 END)" for kind in Profile._fields[3:])
    counts = "SELECT value, count(*) AS n FROM judged GROUP BY value"
    answer = table.db.execute(f"SELECT sum(n), max(n), count(value), {kinds} FROM ({counts})").fetchall()[0]
    return Profile(*(count or 0 for count in answer))


def _looks_like_outcome(column: Profile, name: str) -> bool:
    """Amounts, a few labels, and whatever only some rows have, do. Times, ids, intervals and free text do not."""
    filled = column.rows - column.empty

    def most(count: int) -> bool:
        return count > filled / 2

    repeats = column.distinct < filled
    few_labels = repeats and column.distinct <= (MOST_CODES if most(column.codes) or most(column.long) else MOST_LABELS)
    has_filler = repeats and column.commonest > max(column.rows / 2, column.empty)  # such as 0, [] or 0:00:00

    if not filled or most(column.intervals):
        return False
    if column.stamps >= (1 - SLACK) * column.rows:
        return has_filler and column.distinct > MOST_CODES  # a log of a few days may fall mostly on one
    if has_filler:
        return True
    if most(column.phrases) and not most(column.amounts):
        return few_labels
    if column.empty > SLACK * column.rows:
        return True
    if most(column.numbers):
        return not (column.whole == filled and _is_identifier(name, column.distinct, repeats))
    return most(column.amounts) or few_labels or (column.words == filled and filled <= MOST_CODES)


def _is_identifier(name: str, distinct: int, repeats: bool) -> bool:
    """Whether a column of whole numbers holds ids, not counts. Only its name can tell if they are few, or repeat."""
    if is_row_number(name) or re.search(r"(^|[\W_])(?i:id|index)$|[a-z](Id|ID)$", name):
        return distinct > MOST_CODES or not repeats
    return distinct > MOST_LABELS and not repeats


def _is_descriptive(table: Table) -> bool:
    """Whether each user or item keeps to one value, as with a country, or each value to one of them, as a session."""
    pairs = (("who", "value"), ("what", "value"), ("value", "who"), ("value", "what"))
    return any(_determines(table, key, other) for key, other in pairs)


def _determines(table: Table, key: str, other: str) -> bool:
    """Whether rows with the same `key` agree in `other`, and are enough to show it."""
    repeats, exceptions, share = table.db.execute(
        f"""SELECT sum(size - 1), sum(size - agreeing),
            (SELECT max(n) / sum(n) FROM (SELECT count(*) AS n FROM judged GROUP BY {other}))
        FROM (SELECT sum(n) AS size, max(n) AS agreeing
            FROM (SELECT {key}, count(*) AS n FROM judged GROUP BY {key}, {other}) GROUP BY {key})"""
    ).fetchall()[0]
    # If the two were unrelated, each repeat of a key would agree with a chance of at most the commonest value's share.
    return share**repeats <= SLACK and exceptions <= SLACK * (1 - share) * repeats


def _advice(table: Table, name: str, column: Profile) -> str:
    query = "SELECT value FROM judged WHERE value IS NOT NULL GROUP BY value ORDER BY count(*) DESC, value LIMIT 51"
    values = [value for (value,) in table.db.execute(query).fetchall()]

    def option(role: str, rule: str = "") -> str:
        choice = name + rule
        return f"columns={ {role: choice} }" if "," in choice else f"columns={f'{role}={choice}'!r}"

    if column.empty > SLACK * column.rows and not column.words > column.distinct > 1:
        return f"It is empty in some rows. Pass {option('clicked', ':*')} if the rows that have it are the clicks"
    found = (
        f"It has {listed(sorted(values))}." if column.distinct <= MOST_LABELS else f"It has {listed(values[:4])}, ..."
    )
    if {value.lower().removesuffix(".0") for value in values} <= {"0", "1", *YES, *NO}:
        return f"{found} Pass {option('clicked')} if it flags the clicks"
    if column.numbers > (column.rows - column.empty) / 2 and column.stamps <= column.rows / 2:
        (middle,) = table.db.execute(f"SELECT quantile_disc(DISTINCT {NUMBER}, 0.51) FROM judged").fetchall()[0]
        rule = ">0" if values[0] in ("0", "0.0", "-1") else f">={middle:g}"
        weight = f"{option('weight')} if it counts clicks"
        return f"{found} Pass a rule for a click, such as {option('clicked', rule)}; {weight}"
    if column.distinct > MOST_LABELS:
        return f"{found} Pass {option('clicked', f'!={values[0]}')} if the rows with another value are the clicks"
    examples = values[1:3] or values  # the commonest is seldom the click
    return f"{found} Pass the values that are clicks, as in {option('clicked', ':' + '|'.join(examples))}"
