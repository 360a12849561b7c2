"""A flag given as a rule on a column, such as "rating>=4", "event:click|buy" or "clicked_at:*"."""

import operator
import re
from collections.abc import Iterator
from typing import NamedTuple

COMPARISONS = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt}
SIGN = re.compile(r">=|<=|!=|==|[><=:]")
ANY_VALUE = "*"


class Rule(NamedTuple):
    sign: str  # one of COMPARISONS; "!=" for none of the operand's values; any other for one of them
    operand: str

    @property
    def values(self) -> list[str]:
        return [value.strip() for value in self.operand.split("|")]

    @property
    def bound(self) -> float:
        try:
            return float(self.operand)
        except ValueError:
            raise ValueError(f"{self.sign} in a rule needs a number after it, not {self.operand!r}") from None


def readings(text: str) -> Iterator[tuple[str, Rule]]:
    """Each way to read `text` as a column's name and a rule. A name may hold a sign, so the longest comes first."""
    for sign in reversed(list(SIGN.finditer(text))):
        yield text[: sign.start()].strip(), Rule(sign[0], text[sign.end() :].strip())
