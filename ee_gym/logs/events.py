"""What click logs and impression logs share: whether each row was shown and clicked, and how much it counts."""

import numpy as np

from ee_gym.arrays import Floats, Mask
from ee_gym.logs.cells import amounts, flags
from ee_gym.logs.table import Table


def shown_and_clicked(table: Table) -> tuple[Mask, Mask | None]:
    """Without a `shown` column, every row was shown."""
    shown = flags(table.roles["shown"], "shown") if "shown" in table.roles else np.ones(table.size, bool)
    if "clicked" not in table.roles:
        return shown, None
    clicked = flags(table.roles["clicked"], "clicked")
    table.roles["clicked"].refuse(clicked & ~shown, "but the row was not shown")
    return shown, clicked


def weights(table: Table) -> Floats | None:
    """How many rows each one stands for."""
    if "weight" not in table.roles:
        return None
    column = table.roles["weight"]
    values = amounts(column, "weight")
    column.refuse(np.isnan(values), "give every row a weight, or pass columns='weight=' to ignore the column")
    if zeros := np.count_nonzero(values == 0):
        table.remarks.append(f"Left out {zeros:,} of {table.size:,} rows, whose {column.name!r} is 0.")
    return values
