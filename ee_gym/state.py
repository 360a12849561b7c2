"""The arrays that change during play, declared once. Resetting, fusing and saving all go by this list."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ee_gym import checks
from ee_gym.arrays import Mask
from ee_gym.compiler.layout import ARM, LANE, ROW, Axes
from ee_gym.compiler.structs import Compilable
from ee_gym.compiler.vector import TILE, WIDTH, aligned_zeros

__all__ = ["ARM", "LANE", "ROW", "State", "Stateful", "Variable"]


@dataclass(eq=False)
class Variable:
    values: np.ndarray
    axes: Axes
    name: str | None  # in a saved file; by default, that of the attribute that holds it
    restarts: bool = True  # whether an episode starts with its first values
    saved: bool = True
    first: np.ndarray | None = None  # None if they are all zero


class State:
    """The variables of `lanes` independent runs."""

    def __init__(self, lanes: int, order: checks.Order) -> None:
        self.lanes, self.order = lanes, order
        self.variables: list[Variable] = []
        self.sealed = False

    def add(self, variable: Variable) -> np.ndarray:
        if self.sealed:
            raise ValueError("state is made in __init__, and nowhere else")
        self.variables.append(variable)
        return variable.values

    def zeros(self, shape: tuple[int, ...], axes: Axes, dtype: DTypeLike) -> np.ndarray:
        place = axes.index(LANE)
        if axes == (ARM, LANE) and self.order == "C" and self.lanes in (WIDTH, TILE):  # a tile, which has few arms
            return aligned_zeros(shape[0], self.lanes, dtype)
        return checks.zeros((*shape[:place], self.lanes, *shape[place:]), dtype, self.order if place else "C")

    def seal(self, owner: object) -> None:
        """Once `owner` is built, name its variables and note their first values."""
        if self.sealed:
            return
        attributes = {id(value): name for name, value in reversed(vars(owner).items())}
        for variable in self.variables:
            variable.name = variable.name or attributes.get(id(variable.values))
            if variable.restarts and variable.values.any():
                variable.first = variable.values.copy()
        if any(variable.name is None for variable in self.variables) and (others := self.tables(owner)):
            raise ValueError(
                f"{type(owner).__name__} stores a copy of an array from per_arm() or per_lane(), and not the array "
                f"itself: see self.{' and self.'.join(others)}. Store it as it is, then fill it: self.x[:] = 1"
            )
        for place, variable in enumerate(self.variables):
            variable.name = variable.name or f"unnamed.{place}"
        (name, uses), *_ = Counter(variable.name for variable in self.variables).most_common(1)
        if uses > 1:
            raise ValueError(f"{type(owner).__name__} has two arrays of state named {name!r}")
        self.sealed = True

    def find(self, array: object) -> Variable | None:
        for variable in self.variables:
            if variable.values is array:
                return variable
        return None

    def places(self, owner: object) -> dict[str, int]:
        """Which of the variables each attribute of `owner` holds."""
        numbered = {id(variable.values): place for place, variable in enumerate(self.variables)}
        return {name: numbered[id(value)] for name, value in vars(owner).items() if id(value) in numbered}

    def hand_out(self, owner: object, places: dict[str, int]) -> None:
        vars(owner).update({name: self.variables[place].values for name, place in places.items()})

    def tables(self, owner: object) -> dict[str, np.ndarray]:
        """The public arrays of `owner` that are not state. All lanes share them, and rules only read them."""
        public = {name: value for name, value in vars(owner).items() if name[0] != "_"}
        arrays = {name: value for name, value in public.items() if isinstance(value, np.ndarray)}
        return {name: array for name, array in arrays.items() if not self.find(array)}

    def restarting(self) -> list[Variable]:
        return [variable for variable in self.variables if variable.restarts]

    def restart(self, where: Mask) -> None:
        """Give the marked lanes their first values."""
        for variable in self.restarting():
            shape = [-1 if axis == LANE else 1 for axis in variable.axes]
            first = variable.values.dtype.type(0) if variable.first is None else variable.first
            np.copyto(variable.values, first, where=where.reshape(shape))

    def widened(self, lanes: int, order: checks.Order) -> "State":
        """This one lane's variables, with their first values, for `lanes` lanes."""
        state = State(lanes, order)
        for variable in self.variables:
            shape = tuple(size for size, axis in zip(variable.values.shape, variable.axes, strict=True) if axis != LANE)
            values = state.zeros(shape, variable.axes, variable.values.dtype)
            if variable.first is not None:
                values[...] = variable.first
            state.variables.append(
                Variable(values, variable.axes, variable.name, variable.restarts, variable.saved, variable.first)
            )
        state.sealed = True
        return state


class Stateful(Compilable):
    """An agent, a problem, or a part of one. Each episode starts with its state as `__init__` left it."""

    n_arms: int
    _declared: State

    def declare_state(
        self,
        shape: tuple[int, ...],
        axes: Axes,
        dtype: DTypeLike = np.float64,
        name: str | None = None,
        *,
        restarts: bool = True,
        saved: bool = True,
    ) -> np.ndarray:
        """New state of zeros. `shape` leaves out the lanes, whose place `axes` gives. The rest is as in `Variable`."""
        return self._declared.add(Variable(self._declared.zeros(shape, axes, dtype), axes, name, restarts, saved))

    def share_state(self, whole: "Stateful") -> None:
        """Declare this object to be a part of `whole`, in whose list its state goes."""
        self.n_arms, self._declared = whole.n_arms, whole._declared

    def per_arm(self, dtype: DTypeLike = np.float64, each: int = 1, *, name: str | None = None) -> np.ndarray:
        """New state, indexed [arm, lane], or with `each` rows for every arm. `name` is its name in a saved file.

        What `score` reads is fastest as float32. Counts and sums need float64: float32 stops counting at 16.7 million.
        """
        return self.declare_state((self.n_arms * each,), (ARM if each == 1 else ROW, LANE), dtype, name)

    def per_lane(
        self, dtype: DTypeLike = np.float64, shape: int | tuple[int, ...] = (), *, name: str | None = None
    ) -> np.ndarray:
        """New state, indexed [lane] or, given a `shape` for each lane, [..., lane]."""
        shape = (shape,) if isinstance(shape, int) else shape
        return self.declare_state(shape, (*[ROW] * len(shape), LANE), dtype, name)

    def axes_of(self, array: np.ndarray) -> Axes | None:
        variable = self._declared.find(array)
        return variable.axes if variable else None

    def __setattr__(self, name: str, value: object) -> None:
        """A base class's rules check no bounds, so its state can give way only to state of the same shape."""
        present = vars(self).get(name)
        if isinstance(present, np.ndarray) and present is not value and (old := self._declared.find(present)):
            new = self._declared.find(value)
            if new is None or (new.axes, new.values.shape) != (old.axes, old.values.shape):
                raise AttributeError(
                    f"{type(self).__name__}'s {name} is state, indexed [{', '.join(old.axes)}], and cannot be "
                    f"replaced. Use another name, or fill it: self.{name}[:] = ..."
                )
        super().__setattr__(name, value)

    def __getstate__(self) -> dict[str, object]:
        """Some picklers, such as joblib's, would give an attribute and its variable an array each."""
        places = self._declared.places(self)
        return vars(self) | dict.fromkeys(places) | {"_places": places}

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        vars(self).update(attributes)
        self._declared.hand_out(self, vars(self).pop("_places"))
