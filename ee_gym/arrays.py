"""The types of the commonest arrays."""

from typing import SupportsFloat, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]
Rewards: TypeAlias = ArrayLike | SupportsFloat  # one, or one for each copy
