"""Read when each row happened. A column's dates are read one way throughout, or refused as ambiguous."""

import re

import numpy as np

from ee_gym.logs.cells import Floats, try_numbers
from ee_gym.logs.column import Column
from ee_gym.logs.parts import MOMENTS, NUMBERS, TEXT, cause_of, literal
from ee_gym.logs.table import Table

# Two-digit years come first, since %Y would read 24 as the year 24.
NAMED_MONTHS = ("%d-%b-", "%d/%b/", "%d %b ", "%d %B ", "%b %d, ", "%B %d, ", "%b %d ", "%B %d ", "%a, %d %b ")
PLAIN_DAYS = [start + year for year in ("%y", "%Y") for start in NAMED_MONTHS]
PLAIN_DAYS += ["%A, %B %d, %Y", "%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%Y%m%d"]
DAY_FIRST = [f"%d{mark}%m{mark}{year}" for year in ("%y", "%Y") for mark in "/-."]
MONTH_FIRST = [f"%m{mark}%d{mark}{year}" for year in ("%y", "%Y") for mark in "/-"]
SHORT_YEAR_FIRST = [f"%y{mark}%m{mark}%d" for mark in "/-."]
CLOCKS = [clock + zone for zone in ("", "%z", " %z") for clock in ("%H:%M", "%H:%M:%S", "%H:%M:%S.%f", "%H:%M:%S.%n")]
CLOCKS += ["%I:%M %p", "%I:%M:%S %p", "%I:%M%p", "%I:%M:%S%p"]

NUMBER = r"[-+]?\d*([,.\s]\d{3})*([.,]\d*)?([eE][-+]?\d+)?"
CLOCK = r"\d{1,2}:\d\d"
ISO = r"\d{4}[-/][-/\d :.T+]*(Z| UTC)?"  # with no zone's abbreviation, which DuckDB would guess at
ISO_IN_REGION = r"\d{4}[-/][-/\d :.T]* [A-Z][A-Za-z]+/[-+\w/]+"
YEAR_1000 = -30_610_224_000  # in seconds from 1970
DAY = 86_400
LARGEST_CLOCK = 240_000_000  # a time of day in milliseconds, even written as HHMMSSmmm

EXPECTED = "expected a number, or a date such as 2024-01-31 14:05:00; time_format= takes any other spelling"
ABBREVIATION = (
    "a time zone's abbreviation can mean several zones. Write offsets such as +01:00 or, if every row has the same "
    "one, put it in time_format as plain text"
)


def times(table: Table, time_format: str | None) -> Floats | None:
    """Values that order the rows in time, if the log has any: numbers as they are, and dates as seconds."""
    time, date = table.roles.get("time"), table.roles.get("date")
    if time is None or date is None:
        only = time or date
        return None if only is None else _moments(only, time_format)
    _refuse_gaps(time)
    first = time.cell(0) or ""
    is_formatted_clock = time_format is not None and re.fullmatch(r"\d{1,6}", first)  # such as 1405
    if re.match(CLOCK, first) or is_formatted_clock:
        _refuse_gaps(date)
        day = rf"regexp_replace({date.text}, '[ T]00:00:00(\+00)?$', '')"
        joined = Column(table, f"{date.name} {time.name}", f"({day} || ' ' || {time.text})", TEXT)
        return _dates(joined, time_format)
    values = _moments(time, time_format)
    may_be_clock = values.max() < LARGEST_CLOCK or np.ptp(values) < DAY  # pandas gives a bare time today's date
    if may_be_clock and not _follows(values, date):
        raise ValueError(
            f"{table.source}: {time.name!r} and {date.name!r} may put the rows in different orders. If {time.name!r} "
            f"is a time of day, pass the time_format of the two joined by a space, as '%Y-%m-%d %H%M'; or else choose "
            f"one, with columns='time={date.name}' or columns='date='"
        )
    table.ignored.append(date.name)
    return values


def _follows(values: Floats, date: Column) -> bool:
    """Whether no row of a later date has a smaller value."""
    try:
        days = _moments(date, None)
    except ValueError:
        return bool(values.max() >= LARGEST_CLOCK)  # full times do not need the dates
    return bool(np.all(np.diff(values[np.lexsort((values, days))]) >= 0))


def _refuse_gaps(column: Column) -> None:
    is_gap = f"coalesce({column.sql}, '') = ''" if column.type == TEXT else f"{column.sql} IS NULL"
    if (row := column.first(is_gap)) is not None:
        raise column.error(row, "give every row a time, or pass columns='time=' to ignore times")


def _moments(column: Column, time_format: str | None) -> Floats:
    _refuse_gaps(column)
    if column.type in MOMENTS:
        values = _seconds(column, column.sql)
    elif time_format is None and (column.type in NUMBERS or re.fullmatch(NUMBER, column.cell(0) or "")):
        values = try_numbers(column)[0]
    else:
        return _dates(column, time_format)
    column.refuse(~np.isfinite(values), EXPECTED)
    _refuse_mixed_units(column, values)
    return values


def _refuse_mixed_units(column: Column, values: Floats) -> None:
    """Times from 1980 to 2096 lie in one band as seconds, in another as milliseconds, and so on."""
    if not 10**8.5 < values.min() < values.max() / 50:
        return
    units, within = np.divmod(np.log10(values) - 8.5, 3)
    if np.all(within < 1.1):
        column.refuse(units != units[0], "the first row's time is in another unit, such as seconds for milliseconds")


def _seconds(column: Column, moment: str) -> Floats:
    return column.values(f"coalesce(epoch({moment}), 'nan'::DOUBLE)")


def _dates(column: Column, time_format: str | None) -> Floats:
    if time_format is not None:
        return _formatted(column, str(time_format))
    values = _iso(column, ISO)
    if np.isnan(values).any():  # apart from the others, since DuckDB 1.4 carries a region on to the next row
        values = np.where(np.isnan(values), _iso(column, ISO_IN_REGION), values)
    if np.isnan(values).any():
        values = np.where(np.isnan(values), _days(column) + _clocks(column), values)
    bad = ~(values >= YEAR_1000)
    if bad.any():
        has_zone = re.search(rf"{CLOCK}.* (?!UTC|GMT)[A-Z]{{3,5}}\b", column.cell(int(bad.argmax())) or "")
        column.refuse(bad, ABBREVIATION if has_zone else EXPECTED)
    return values


def _iso(column: Column, shape: str) -> Floats:
    cell = f"{column.sql}::VARCHAR"
    return _seconds(column, f"CASE WHEN regexp_full_match({cell}, '{shape}') THEN try_cast({cell} AS TIMESTAMPTZ) END")


def _formatted(column: Column, time_format: str) -> Floats:
    import duckdb

    if "%Z" in time_format:
        column.refuse(column.values(f"NOT regexp_matches({column.sql}::VARCHAR, 'UTC|GMT|[a-z]/[A-Z]')"), ABBREVIATION)
    try:
        values = _seconds(column, f"try_strptime({column.text}, {literal(time_format)})")
    except duckdb.Error as error:
        raise ValueError(f"time_format {time_format!r} is not a strptime format: {cause_of(error)}") from None
    column.refuse(~(values >= YEAR_1000), f"expected a time as {time_format!r}")
    return values


def _clocks(column: Column) -> Floats:
    """The seconds since midnight in UTC, or 0 where a cell gives no time of day."""
    clock = f"regexp_extract({column.text}, '{CLOCK}.*$')"
    clock = rf"regexp_replace({clock}, '(UTC|GMT)([-+])(\d)$', '\20\3')"  # GMT-5 is -05
    clock = rf"regexp_replace({clock}, ' ?(UTC|GMT|Z)([-+].*)?$', '\2')"
    formats = [f"%Y-%m-%d {spelling}" for spelling in CLOCKS]
    return _seconds(column, f"try_strptime('1970-01-01 ' || coalesce(nullif({clock}, ''), '0:00'), {formats})")


def _days(column: Column) -> Floats:
    """The seconds at each row's midnight. Of day first and month first, the reading that gets further is taken."""
    codes, days = column.distinct(f"coalesce(regexp_replace({column.text}, '[ T,:]*{CLOCK}.*$', ''), '')")

    def read(formats: list[str]) -> Floats:
        values = column.table.evaluate(f"coalesce(epoch(try_strptime(x, {formats})), 'nan'::DOUBLE)", days)
        return np.where(values >= YEAR_1000, values, np.nan)

    def reach(values: Floats) -> int:
        return int(np.append(np.isnan(values)[codes], True).argmax())

    day_first, month_first = read(DAY_FIRST + PLAIN_DAYS), read(MONTH_FIRST + PLAIN_DAYS)
    if reach(day_first) == reach(month_first) == len(codes):
        problem = "day and month could be either way round: pass time_format, such as '%d/%m/%Y %H:%M'"
        column.refuse((day_first != month_first)[codes], problem)
    values = max(day_first, month_first, key=reach)
    if np.ptp(read(SHORT_YEAR_FIRST)) < np.ptp(values):  # the days of one month would be read as years
        raise column.error(0, "the year could be first or last: pass time_format, such as '%y/%m/%d'")
    return values[codes]
