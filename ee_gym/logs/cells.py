"""Cast text cells to flags, numbers and times. A column is read one way throughout, or refused as ambiguous."""

import numpy as np

from ee_gym.logs.table import Table

YES = ("1", "1.0", "1,0", "1.00", "1,00", "true", "t", "yes", "y")
NO = ("0", "0.0", "0,0", "0.00", "0,00", "false", "f", "no", "n")
MISSING = ("na", "n/a", "#n/a", "nan", "null", "none", "-")

CLOCKS = ("", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p", " %H:%M:%S%z", " %H:%M:%S %z")
PLAIN_DATES: tuple[str, ...] = ("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d-%b-%y", "%d-%b-%Y", "%d %b %Y", "%d %B %Y")
PLAIN_DATES += ("%b %d, %Y", "%B %d, %Y", "%b %d %Y", "%a, %d %b %Y")
DAY_FIRST = ("%d/%m/%y", "%d/%m/%Y", "%d-%m-%y", "%d-%m-%Y", "%d.%m.%y", "%d.%m.%Y")
MONTH_FIRST = ("%m/%d/%y", "%m/%d/%Y", "%m-%d-%y", "%m-%d-%Y")


def flags(table: Table, role: str) -> np.ndarray:
    """A column of 1/0, true/false or yes/no."""
    value = f"CASE WHEN lower({role}) IN {YES} THEN true WHEN lower({role}) IN {NO} THEN false END"
    value = f"coalesce({value}, CASE try_cast({role} AS DOUBLE) WHEN 1 THEN true WHEN 0 THEN false END)"
    table.refuse(role, f"{value} IS NULL", "expected 1 or 0, true or false, yes or no")
    return table.column(value)


def numbers(table: Table, role: str, valid: str, expected: str, *, optional: bool = False) -> np.ndarray:
    """A float64 column whose values `x` meet the SQL condition `valid`. If `optional`, missing cells become NaN."""
    absent = f"({role} IS NULL OR lower({role}) IN {MISSING})" if optional else "false"
    value = _number(table, role, absent)
    table.refuse(role, f"NOT {absent} AND NOT coalesce({valid.format(x=value)}, false)", f"expected {expected}")
    return table.column(f"CASE WHEN {absent} THEN 'nan'::DOUBLE ELSE {value} END")


def _number(table: Table, role: str, absent: str) -> str:
    """The SQL that reads a column's numbers, with whichever decimal mark fits it."""
    plain = f"try_cast({role} AS DOUBLE)"
    semicolons = table.text is not None and table.text.delimiter == ";"
    if not semicolons and table.first(f"NOT {absent} AND {plain} IS NULL") is None:
        return plain
    point, comma = _grouped(role, ",", "."), _grouped(role, ".", ",")
    if semicolons and table.first(f"contains({role}, '.')") is None:
        return comma
    return _settle(table, role, point, comma, absent, "the decimal mark is unclear: remove thousands separators")


def _grouped(role: str, thousands: str, mark: str) -> str:
    bare = rf"regexp_replace({role}, '[\s\x{{a0}}\x{{202f}}]', '', 'g')"
    shape = rf"[-+]?([1-9]\d{{0,2}}([{thousands}]\d{{3}})+|\d*)([{mark}]\d*)?([eE][-+]?\d+)?"
    digits = f"replace(replace({bare}, '{thousands}', ''), '{mark}', '.')"
    return f"(CASE WHEN regexp_full_match({bare}, '{shape}') THEN try_cast({digits} AS DOUBLE) END)"


def times(table: Table, role: str, time_format: str | None) -> np.ndarray:
    """A float64 column that orders the rows in time: numbers as they are, dates as seconds."""
    table.refuse(role, f"{role} IS NULL", f"give every row a time, or pass columns='{role}=' to ignore times")
    table.db.execute("SET TimeZone = 'UTC'")
    if time_format is not None:
        value = _parsed(table, role, time_format)
    elif table.first(rf"rowid = 0 AND regexp_full_match({role}, '[-+]?[\d,]*\.?\d*(,\d+|[eE][-+]?\d+)?')") == 0:
        value = _number(table, role, "false") if table.first(f"contains({role}, ',')") is not None else role
        value = f"try_cast({value} AS DOUBLE)"
    else:
        value = _date(table, role)
    problem = "expected a number, or a date such as 2024-01-31 14:05:00; time_format= takes any other spelling"
    table.refuse(role, f"NOT coalesce(isfinite({value}), false)", problem)
    return table.column(value)


def _parsed(table: Table, role: str, time_format: str) -> str:
    import duckdb

    table.db.execute("SET VARIABLE time_format = ?", [time_format])
    value = f"epoch(try_strptime({role}, getvariable('time_format')))"
    try:
        table.db.execute(f"SELECT {value} FROM cells LIMIT 1")
    except duckdb.Error as error:
        raise ValueError(f"time_format {time_format!r} is not a strptime format: {error}") from None
    return value


def _date(table: Table, role: str) -> str:
    iso = rf"(CASE WHEN regexp_matches({role}, '^\d{{4}}') THEN epoch(try_cast({role} AS TIMESTAMPTZ)) END)"
    if table.first(f"{iso} IS NULL") is None:
        return iso

    def spelled(dates: tuple[str, ...]) -> str:
        formats = [date + clock for date in dates + PLAIN_DATES for clock in CLOCKS]
        return f"coalesce({iso}, epoch(try_strptime({role}, {formats})))"

    problem = "day and month could be either way round: pass time_format, such as '%d/%m/%Y %H:%M'"
    return _settle(table, role, spelled(DAY_FIRST), spelled(MONTH_FIRST), "false", problem)


def _settle(table: Table, role: str, one: str, other: str, absent: str, problem: str) -> str:
    """Of two readings, the one that gets further down the column. If both read all of it, they must agree."""
    stops = [table.first(f"NOT {absent} AND {reading} IS NULL") for reading in (one, other)]
    if stops == [None, None]:
        table.refuse(role, f"{one} != {other}", problem)
    reach = [np.inf if stop is None else stop for stop in stops]
    return one if reach[0] >= reach[1] else other
