"""Read a column as ids, flags or numbers. It is read one way throughout, or refused as ambiguous."""

import difflib
import re

import numpy as np
from numpy.typing import NDArray

from ee_gym import checks
from ee_gym.arrays import Floats, Mask
from ee_gym.logs.column import NATURAL_ORDER, Column
from ee_gym.logs.ids import LOST_DIGITS, any_lost_digits, as_ids, bare, has_lost_digits
from ee_gym.logs.parts import NUMBERS, TEXT, Coded
from ee_gym.logs.rules import ANY_VALUE, COMPARISONS, Rule
from ee_gym.logs.table import listed

YES = ("1,0", "1,00", "true", "t", "yes", "y")
NO = ("0,0", "0,00", "false", "f", "no", "n")
MISSING = ("", "na", "n/a", "#n/a", "nan", "nat", "<na>", "null", "none", "\\n", "-", "?")
NULL_MARKS = {"NULL", "null", "\\N", "NA", "N/A", "#N/A", "NaN", "nan", "None"}  # as exports write a missing id
NO_DATE = "^(0000|0001|1899|1900|9999)-|^1970-01-01"  # how databases write that there is none

Texts = NDArray[np.object_]


def is_missing(text: str) -> str:
    """The SQL for whether trimmed text is empty, or a mark of no value."""
    return f"list_contains([{', '.join(f'$${mark}$$' for mark in MISSING)}], lower(coalesce({text}, '')))"


def has_value(text: str) -> str:
    """The SQL for whether trimmed text is neither missing nor a stand-in for a missing date."""
    return f"(NOT {is_missing(text)} AND NOT regexp_matches({text}, '{NO_DATE}'))"


def levels(column: Column) -> Coded:
    """The column with its distinct cells made into ids, some of which may then be equal."""
    codes, cells, is_sorted = column.coded()
    names = as_ids(cells)
    for name in sorted(column.table.spellings.intersection(names)):
        for row in np.flatnonzero(codes == names.index(name))[:100].tolist():
            if column.table.is_header(row):
                raise column.error(row, "the row repeats the header: remove it")
    return Coded(codes, names, is_sorted and names == cells)


def ids(column: Column) -> tuple[NDArray[np.int32], Texts]:
    """Each row's code, and the ids that the codes stand for, ordered so that "a2" precedes "a10"."""
    codes, names, is_sorted = levels(column)
    if not all(names):
        column.refuse(np.array([not name for name in names])[codes], "every row needs an id")
    if any_lost_digits(names):
        column.refuse(np.array(list(map(has_lost_digits, names)))[codes], LOST_DIGITS)
    if marks := sorted(NULL_MARKS.intersection(names)):
        column.table.remarks.append(f"{column.name!r} has {listed(marks)}, which is read as an id like any other.")
    if is_sorted:
        return codes, np.fromiter(names, object, len(names))
    ranks = column.table.evaluate(f"(dense_rank() OVER (ORDER BY {NATURAL_ORDER}) - 1)::INT", names)
    ordered = np.empty(ranks.max() + 1, object)
    ordered[ranks] = names
    return ranks[codes], ordered


def flags(column: Column, role: str) -> Mask:
    """A column of 1/0, true/false or yes/no, or the rows that meet its rule."""
    if column.rule:
        return _meets(column, column.rule)
    cell, word = column.sql, f"lower({column.text})"
    flag = f"CASE try_cast({cell} AS DOUBLE) WHEN 1 THEN 1 WHEN 0 THEN 0 ELSE -1 END"
    if column.type not in NUMBERS:
        flag = f"""CASE {cell}::VARCHAR WHEN '0' THEN 0 WHEN '1' THEN 1 ELSE CASE WHEN list_contains({list(NO)}, {word})
            THEN 0 WHEN list_contains({list(YES)}, {word}) THEN 1 ELSE {flag} END END"""
    values = column.values(f"({flag})::TINYINT")
    rules = f"{role}={column.name}>0, {role}={column.name}:VALUE|VALUE or {role}={column.name}:*"
    column.refuse(values < 0, f"expected 1 or 0, true or false, yes or no. For other values give a rule, as {rules}")
    return values == 1


def _meets(column: Column, rule: Rule) -> Mask:
    """A missing cell meets no rule, unless it is one of the values listed."""
    if rule.sign in COMPARISONS:
        return COMPARISONS[rule.sign](numbers(column), rule.bound)
    if rule.operand == ANY_VALUE and rule.sign != "!=":
        return column.values(has_value(column.text))
    codes, cells, _ = levels(column)
    found, wanted = ([bare(text).casefold() for text in texts] for texts in (cells, rule.values))
    others = sorted(set(found) - set(wanted))
    for value in sorted(set(wanted) - set(found)):
        near = difflib.get_close_matches(value, others[:1000], n=1, cutoff=0.8)
        if near or not set(wanted) & set(found):
            hint = f"Did you mean {near[0]!r}?" if near else f"Its values are {listed(others)}"
            raise ValueError(f"{column.table.source}: {column.name!r} is never {value!r}. {hint}")
        column.table.remarks.append(f"{column.name!r} is never {value!r}.")
    if rule.sign == "!=":
        return np.array([text not in wanted and text not in MISSING for text in found])[codes]
    return np.array([text in wanted for text in found])[codes]


def numbers(column: Column, advice: str = "") -> Floats:
    """A column of numbers, with NaN where a cell is missing."""
    values, bad = try_numbers(column)
    if bad is not None:
        raise column.error(bad, f"expected a number{advice}")
    return values


def amounts(column: Column, role: str, *, low: float = 0, high: float = checks.MAX_REWARD) -> Floats:
    """The numbers of an optional role, each missing or within the bounds."""
    advice = f", or pass columns='{role}=' to ignore the column"
    values = numbers(column, advice)
    column.refuse((values < low) | (values > high), f"expected a number from {low:g} to {high:g}{advice}")
    return values


def try_numbers(column: Column) -> tuple[Floats, int | None]:
    """A column's numbers, with whichever decimal mark fits it, and the first row that has something else."""

    def read(number: str) -> tuple[Floats, int | None]:
        values = column.values(f"coalesce({number}, 'nan'::DOUBLE)")
        if column.type in NUMBERS or not np.isnan(values).any():
            return values, None
        return values, column.first(f"CASE WHEN {number} IS NULL THEN NOT {is_missing(column.text)} END")

    if column.type in NUMBERS and column.type != "FLOAT":  # a float32 goes by its digits: 0.7 is not less than 0.7
        return read(f"{column.sql}::DOUBLE")
    cell = f"{column.sql}::VARCHAR"
    may_group = column.type == TEXT and column.table.has_semicolons
    if may_group and column.first(f"contains({cell}, '.')") is None:
        cell, may_group = f"replace({cell}, ',', '.')", False
    values, stop = read(f"(CASE WHEN NOT contains({cell}, '_') THEN try_cast({cell} AS DOUBLE) END)")  # 1_2 is not 12
    unread = "" if stop is None else column.cell(stop) or ""
    if (stop is None and not may_group) or re.search(r"[^\W\deE]", unread):
        return values, stop

    currency = re.search("[$€£¥]", unread)  # only this one, since amounts in two currencies cannot be compared
    text = f"trim(translate({column.text}, '−{currency[0] if currency else ''}', '-'))"
    (point, point_stop), (comma, comma_stop) = read(_grouped(text, ",", ".")), read(_grouped(text, ".", ","))
    if point_stop is None and comma_stop is None:
        if column.table.has_semicolons and column.first(f"contains({column.text}, '.')") is None:
            return comma, None
        column.refuse(np.abs(point - comma) > 0, "the decimal mark is unclear: remove thousands separators")
    if point_stop is None or (comma_stop is not None and point_stop >= comma_stop):
        return point, point_stop
    return comma, comma_stop


def _grouped(text: str, thousands: str, mark: str) -> str:
    gap = rf"[{thousands} ’\x{{27}}\x{{a0}}\x{{202f}}]"
    shape = rf"[-+]?([1-9]\d{{0,2}}({gap}\d{{3}})+|\d*)([{mark}]\d*)?([eE][-+]?\d+)?"
    digits = f"replace(regexp_replace({text}, '{gap}', '', 'g'), '{mark}', '.')"
    return f"(CASE WHEN regexp_full_match({text}, '{shape}') THEN try_cast({digits} AS DOUBLE) END)"
