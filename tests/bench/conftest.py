import inspect

import pytest


@pytest.fixture
def assert_points_at_the_mark(request):
    """Checks that an error names only the line of a class that is marked "# here", in the test's own file."""

    def check(error, kind):
        lines, first = inspect.getsourcelines(getattr(kind, "source", kind))
        (number,) = (first + i for i, line in enumerate(lines) if "# here" in line)
        assert str(error).startswith(f'File "{request.module.__file__}", line {number}, in ')
        assert str(error).count('File "') == 1

    return check
