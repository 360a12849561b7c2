"""A recipe says how a block's samples are made. Its name can spell it out, as in "piecewise+fuzzy+nce"."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from ee_gym import checks

NOISES = ("uniform", "popularity", "piecewise", "in-batch")
MAX_NEGATIVES = 256

# What each word of a name sets. Later words win.
WORDS: dict[str, dict[str, Any]] = {
    "uniform": {"noise": "uniform"},
    "popularity": {"noise": "popularity", "nce": True},
    "in-batch": {"noise": "in-batch", "nce": True, "softmax": True},
    "shown": {"real": 1},
    "hard": {"hard": 5, "candidates": 15, "softmax": True},
    "mixed": {"hard": 1, "candidates": 8, "softmax": True},
    "piecewise": {"noise": "piecewise"},
    "subsample": {"real": 1, "subsample": True},
    "pu": {"real": 1, "spies": True},
    "fuzzy": {"fuzzy": 0.2},
    "nce": {"nce": True},
    "stacked": {"noise": "piecewise", "real": 1, "subsample": True, "spies": True, "fuzzy": 0.2, "nce": True},
    "softmax": {"softmax": True},
}
DEFAULT_RECIPES = (*(word for word in WORDS if word != "softmax"), "popularity+mixed")


@dataclass(frozen=True)
class Recipe:
    """Each positive gets `negatives` negatives: `real` from the user's shown rows, `hard` mined, and the rest noise."""

    name: str
    noise: str = "uniform"
    negatives: int = 5
    real: int = 0
    subsample: bool = False  # thin the shown rows of frequent items
    spies: bool = False  # keep only the shown rows that PU learning finds reliable
    hard: int = 0
    candidates: int = 0  # the draws of noise that the hard negatives are the best of
    fuzzy: float = 0.0  # the share of the positives that are fuzzy ones
    nce: bool = False  # correct the logits by log(k q)
    softmax: bool = False  # sampled softmax in place of the logistic loss

    def __post_init__(self) -> None:
        checks.choice("noise", self.noise, NOISES)
        limits = (("negatives", 1, MAX_NEGATIVES), ("real", 0, self.negatives), ("candidates", 0, MAX_NEGATIVES))
        for field, low, high in (*limits, ("hard", 0, self.negatives)):
            object.__setattr__(self, field, checks.integer(field, getattr(self, field), low, high))
        checks.number("fuzzy", self.fuzzy, 0, 0.9)
        if self.hard + self.real > self.negatives or self.hard > self.candidates:
            raise ValueError(f"recipe {self.name!r} needs hard + real <= negatives, and hard <= candidates")
        if (self.subsample or self.spies) and not self.real:
            raise ValueError(f"recipe {self.name!r} filters shown rows but uses none: set real to 1 or more")

    @classmethod
    def named(cls, name: str) -> "Recipe":
        """The recipe that joins the words of `name`. With no word for the noise, `shown` uses none at all."""
        words = [checks.choice("recipe", word.strip(), WORDS) for word in str(name).split("+")]
        fields = {field: value for word in words for field, value in WORDS[word].items()}
        if "noise" not in fields and "shown" in words:
            fields["real"] = cls.negatives - fields.get("hard", 0)
        elif "noise" not in fields and "nce" in words:
            fields["noise"] = "piecewise"  # uniform noise has nothing to correct
        if "hard" in words:
            fields["hard"] = cls.negatives - max(fields.get("real", 0), "shown" in words)
            fields["real"] = cls.negatives - fields["hard"]
        return cls(name, **fields)


def parse_recipes(recipes: str | Iterable[str | Recipe]) -> tuple[Recipe, ...]:
    """Recipes from a list of names and `Recipe`s, or from names with commas between them."""
    given = [name.strip() for name in recipes.split(",")] if isinstance(recipes, str) else recipes
    parsed = tuple(recipe if isinstance(recipe, Recipe) else Recipe.named(recipe) for recipe in given)
    names = [recipe.name for recipe in parsed]
    if not names or len(set(names)) < len(names):
        raise ValueError(f"recipes must be one or more, each with a name of its own, not {names}")
    return parsed
