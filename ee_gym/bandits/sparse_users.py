"""What the problems share whose users are the rows of an encoded table."""

from typing import TYPE_CHECKING

import numpy as np

from ee_gym.bandits.problem import Problem
from ee_gym.kernels.casts import uint64
from ee_gym.kernels.maths import Int

if TYPE_CHECKING:
    from scipy.sparse import csr_array


class SparseUsers(Problem):
    def _keep_sparse(self, rows: "csr_array") -> None:
        self.starts, self.places = rows.indptr.astype(np.uint64), rows.indices.astype(np.uint16)
        self.entries = rows.data

    def _show_sparse(self, lane: Int, row: Int) -> None:
        for j in range(uint64(self.n_features)):
            self.features[lane, j] = 0
        for entry in range(self.starts[row], self.starts[row + 1]):
            self.features[lane, self.places[entry]] = self.entries[entry]
