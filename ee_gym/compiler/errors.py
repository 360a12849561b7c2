"""A mistake in a user's rule, in words: their file, their line, and what to write."""

import linecache
import re
from types import FunctionType

_NO_ALLOCATION = "a rule may not create an array, a list or text. Make arrays in __init__, and loop over the arms."
_ADVICE = {  # by a phrase of numba's error
    "NRT required": _NO_ALLOCATION,
    "Only accept returning of array": _NO_ALLOCATION,
    "readonly array": "a rule may write only to state. Make the array with self.per_arm() or self.per_lane().",
    "Cannot determine Numba type of <class 'function'>": "mark a function that a rule calls with @kernel.",
}


class CompileError(TypeError, ValueError):
    """A rule that cannot be compiled. It is also bad input, which the command reports without a traceback."""


class RuleError(IndexError, ValueError):
    """A value that a rule computed as it ran is out of range."""


def at(function: FunctionType, problem: str, line: int | None = None) -> str:
    """`problem`, after the place in `function` that it concerns: `line`, or else the first."""
    code = function.__code__
    line = line or code.co_firstlineno
    source = linecache.getline(code.co_filename, line).strip()
    heading = f'File "{code.co_filename}", line {line}, in {function.__qualname__}'
    return "\n".join([heading, f"    {source}", problem] if source else [heading, problem])


def explain(function: FunctionType, error: Exception) -> CompileError:
    """numba's `error` in compiling `function`, without the parts that point into other files."""
    report = re.sub(r"\x1b\[[\d;]*m", "", str(error))
    filename = re.escape(function.__code__.co_filename)
    lines = re.findall(rf'{filename}(?:", line | \()(\d+)', report)
    location = getattr(error, "loc", None)
    if location is not None and location.filename == function.__code__.co_filename:
        lines.insert(0, location.line)
    advice = [text for phrase, text in _ADVICE.items() if phrase in report]
    problem = advice[0] if advice else cause_of(report)
    return CompileError(at(function, problem, int(lines[0]) if lines else None))


def cause_of(report: str) -> str:
    """The innermost part of numba's report, which runs to hundreds of lines."""
    if unknown := re.search(r"Unknown attribute '(\w+)' of type struct", report):
        return (
            f"Unknown attribute '{unknown[1]}': a rule sees the methods, and the public numbers and NumPy arrays "
            "that __init__ sets. It does not see lists, text, None, properties, static methods or names that "
            "start with _, and it draws only from its `noise`."
        )
    innermost = re.split(r"Failed in \w+ mode pipeline \(step: .*\)", report)[-1]
    sentence = re.split(r"\n\s*\n(?!\s*>>>)|During:", innermost.strip())[0]
    return f"numba cannot compile this: {' '.join(sentence.split())}"
