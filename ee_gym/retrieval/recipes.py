"""A recipe says how samples are made. Its name can spell it out, as in "piecewise+nce+temperature=0.1"."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Self

from ee_gym import checks

NOISES = ("uniform", "popularity", "piecewise", "in-batch")
NEGATIVES, MAX_NEGATIVES = 256, 4096
COLDEST, HOTTEST = 0.02, 10.0  # below this temperature, the exponential of a logit could overflow
SHOWN = 4  # the shown rows that a named recipe gives each positive

# What each word of a name sets. Later words win. Each word makes NEGATIVES draws, so that all cost about the same.
WORDS: dict[str, dict[str, Any]] = {
    "uniform": {"noise": "uniform"},
    "popularity": {"noise": "popularity", "nce": True},
    "in-batch": {"noise": "in-batch", "nce": True},
    "shown": {"real": SHOWN},
    "hard": {"negatives": 32, "hard": 32, "candidates": 256},
    "mixed": {"negatives": 144, "hard": 16, "candidates": 128},
    "piecewise": {"noise": "piecewise"},
    "subsample": {"real": SHOWN, "subsample": True},
    "pu": {"real": SHOWN, "spies": True},
    "fuzzy": {"fuzzy": 0.2},
    "nce": {"nce": True},
    "stacked": {"noise": "piecewise", "real": SHOWN, "subsample": True, "spies": True, "fuzzy": 0.2, "nce": True},
    "softmax": {"softmax": True},
}
NUMBERS = ("negatives", "temperature")  # the parts that a name can set, as in "negatives=512"
DEFAULT_RECIPES = (*(word for word in WORDS if word != "softmax"), "popularity+mixed")


@dataclass(frozen=True)
class Recipe:
    """Each positive gets `negatives` negatives: `real` from the user's shown rows, `hard` mined, and the rest noise.

    The noise and the candidates are drawn once for a whole batch. A logit is a cosine over `temperature`, which by
    default follows the size of the log.
    """

    name: str
    noise: str = "uniform"
    negatives: int = NEGATIVES
    real: int = 0
    subsample: bool = False  # thin the shown rows of frequent items
    spies: bool = False  # keep only the shown rows that PU learning finds reliable
    hard: int = 0
    candidates: int = 0  # draws of noise, dealt into `hard` equal sets; a hard negative is the best scored of a set
    fuzzy: float = 0.0  # the share of the positives that are fuzzy ones
    nce: bool = False  # correct the logits by log(k q)
    softmax: bool = False  # the textbook softmax, whose denominator holds the positive too
    temperature: float | None = None

    def __post_init__(self) -> None:
        checks.choice("noise", self.noise, NOISES)
        object.__setattr__(self, "negatives", checks.integer("negatives", self.negatives, 1, MAX_NEGATIVES))
        for field, high in (("real", NEGATIVES), ("hard", MAX_NEGATIVES), ("candidates", MAX_NEGATIVES)):
            object.__setattr__(self, field, checks.integer(field, getattr(self, field), 0, high))
        checks.number("fuzzy", self.fuzzy, 0, 0.9)
        if self.temperature is not None:
            object.__setattr__(self, "temperature", checks.number("temperature", self.temperature, COLDEST, HOTTEST))
        if self.easy < 0 or self.hard > self.candidates:
            raise ValueError(f"recipe {self.name!r} needs hard + real <= negatives, and hard <= candidates")
        if (self.subsample or self.spies) and not self.real:
            raise ValueError(f"recipe {self.name!r} filters shown rows but uses none: set real to 1 or more")

    @property
    def easy(self) -> int:
        """The negatives that are plain draws of noise."""
        return self.negatives - self.real - self.hard

    @property
    def draws(self) -> int:
        """The items that a batch shares: the easy negatives, then the candidates."""
        return self.easy + (self.candidates - self.candidates % self.hard if self.hard else 0)

    @property
    def is_spelt(self) -> bool:
        """Whether its name alone gives this recipe."""
        try:
            return self == self.named(self.name)
        except ValueError:
            return False

    def with_negatives(self, negatives: int) -> Self:
        """The same mixture, with so many negatives."""
        most = MAX_NEGATIVES * (self.negatives - self.real) // self.candidates if self.hard else MAX_NEGATIVES
        negatives = checks.integer(f"negatives of {self.name!r}", negatives, 1, min(most, MAX_NEGATIVES))
        real = min(self.real, negatives) if self.draws else negatives
        mined = (negatives - real) * self.hard / max(self.negatives - self.real, 1)
        hard = min(max(round(mined), bool(self.hard)), negatives - real)
        candidates = self.candidates * hard // max(self.hard, 1)
        return replace(self, negatives=negatives, real=real, hard=hard, candidates=candidates)

    @classmethod
    def named(cls, name: str) -> Self:
        """The recipe that joins the words of `name`. With no word for the noise, `shown` uses none at all."""
        parts = [part.strip() for part in str(name).split("+")]
        words = [checks.choice("recipe", part, WORDS) for part in parts if "=" not in part]
        numbers = dict(_number(part) for part in parts if "=" in part)
        fields = {field: value for word in words for field, value in WORDS[word].items()}
        if "hard" in fields:
            fields["negatives"] += fields.get("real", 0)
        elif "noise" not in fields and "shown" in words:
            fields["negatives"] = SHOWN
        if "noise" not in fields and "nce" in words:
            fields["noise"] = "piecewise"  # uniform noise has nothing to correct
        recipe = cls(name, **fields, temperature=numbers.get("temperature"))
        return recipe.with_negatives(numbers["negatives"]) if "negatives" in numbers else recipe


def _number(part: str) -> tuple[str, Any]:
    field, _, value = part.partition("=")
    field = checks.choice("number of a recipe", field.strip(), NUMBERS)
    try:
        return field, float(value)
    except ValueError:
        raise ValueError(f"a recipe's {field} must be a number, not {value!r}") from None


def parse_recipes(recipes: str | Iterable[str | Recipe]) -> tuple[Recipe, ...]:
    """Recipes from a list of names and `Recipe`s, or from names with commas between them."""
    given = [name.strip() for name in recipes.split(",")] if isinstance(recipes, str) else recipes
    parsed = tuple(recipe if isinstance(recipe, Recipe) else Recipe.named(recipe) for recipe in given)
    names = [recipe.name for recipe in parsed]
    if not names or len(set(names)) < len(names):
        raise ValueError(f"recipes must be one or more, each with a name of its own, not {names}")
    return parsed
