import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ee_gym.logs import read_features
from ee_gym.logs.encoder import Encoder


def encoded(encoder, table):
    """Each row's features that are not zero, by name."""
    rows = encoder.transform(read_features(table)).toarray()
    return [{name: value for name, value in zip(encoder.names, row, strict=True) if value} for row in rows]


def fitted(table, **options):
    return Encoder.fit(read_features(table), **options)


def test_text_is_one_flag_and_an_unseen_category_none():
    encoder = fitted({"city": ["Oslo", "Rome", None, "Oslo"], "same": ["a"] * 4, "one": [1] * 4})
    assert encoder.names == ["city=", "city=Oslo", "city=Rome"]
    new = {"one": [2, 1, 1], "other": [1, 2, 3], "same": list("abc"), "city": ["Rome", "Lima", None]}
    assert encoded(encoder, new) == [{"city=Rome": 1}, {}, {"city=": 1}]


def test_a_number_is_standardised_and_binned_by_tenths():
    values = np.random.default_rng(0).lognormal(10, 1, 1000)
    encoder = Encoder.fit({"x": values})
    matrix = encoder.transform({"x": values}).toarray()
    np.testing.assert_allclose(matrix[:, -1], np.minimum((values - values.mean()) / values.std(), 4), atol=1e-6)
    np.testing.assert_array_equal(matrix[:, :-1].argmax(1), values.argsort().argsort() // 100)
    assert (matrix[:, :-1].sum(1) == 1).all()


def test_a_common_value_has_a_bin_to_itself():
    values = np.concatenate([np.zeros(700), np.arange(-150.0, 151)])
    bins = Encoder.fit({"x": values}).transform({"x": np.array([-1.0, 0, 1])}).toarray()[:, :-1].argmax(1)
    assert np.diff(bins).tolist() == [1, 1]


def test_missing_numbers():
    new = {"x": [None, 1]}
    assert encoded(fitted({"x": [0, 1, None]}), new) == [{"x=missing": 1}, {"x>=1": 1}]
    assert encoded(fitted({"x": [0, 1]}), new) == [{}, {"x>=1": 1}]
    assert fitted({"x": [None, None]}).width == 0


def test_categories_that_look_like_numbers_in_a_few_rows():
    encoder = fitted({"size": ["S", "M", "L", "XL", "38", "40.50", None]})
    assert encoded(encoder, {"size": ["38", "40.50", None]}) == [{"size=38": 1}, {"size=40.50": 1}, {"size=": 1}]


def test_words():
    encoder = fitted({"genre": ["Action|Comedy", "comedy, comedy", None], "none": ["!", "?!", "!"]}, words=True)
    rows = encoded(encoder, {"genre": ["COMEDY action Drama", "Comedy", "Drama"], "none": list("abc")})
    assert rows == [pytest.approx({"genre:action": 0.5**0.5, "genre:comedy": 0.5**0.5}), {"genre:comedy": 1}, {}]


def test_a_word_keeps_its_vowel_marks():
    assert fitted({"x": ["हिन्दी भाषा", "தமிழ்"]}, words=True).names == ["x:भाषा", "x:हिन्दी", "x:தமிழ்"]


@pytest.mark.parametrize(("words", "mark"), [(False, "="), (True, ":")])
def test_an_accent_is_the_same_as_one_character_or_two(words, mark):
    table = {"x": ["caf\u00e9", "cafe\u0301", "cafe"]}
    accented, bare = {f"x{mark}caf\u00e9": 1}, {f"x{mark}cafe": 1}
    assert encoded(fitted(table, words=words), table) == [accented, accented, bare]


@pytest.mark.parametrize(("words", "mark"), [(False, "="), (True, ":")])
def test_too_many_levels_keep_the_commonest_that_repeat(words, mark):
    table = {"x": list("aabbbcdeee"), "id": list("abcdefghij")}
    assert fitted(table, words=words, limit=2).names == [f"x{mark}b", f"x{mark}e"]
    assert fitted(table, words=words, limit=4).names == [f"x{mark}a", f"x{mark}b", f"x{mark}e"]


def test_mistakes():
    encoder = fitted({"age": [1, 2, 3], "city": list("abc")})
    with pytest.raises(ValueError, match="lack 'city'; their columns are 'age'"):
        encoded(encoder, {"age": [1]})
    with pytest.raises(ValueError, match="row 2: 'age' is 'old'"):
        encoded(encoder, {"age": ["1", "old"], "city": list("ab")})
    with pytest.raises(ValueError, match="read_features"):
        encoder.transform({"age": [1], "city": ["a"]})
    with pytest.raises(ValueError, match="at least one row"):
        Encoder.fit({})
    with pytest.raises(ValueError, match="not a saved encoder"):
        Encoder.from_json([{"kind": "pickle"}])


CELLS = st.tuples(st.floats(-1e300, 1e300) | st.just(np.nan), st.none() | st.text("ab |é", max_size=4))


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.lists(CELLS, min_size=1, max_size=30), st.lists(CELLS, min_size=1, max_size=5), st.booleans())
def test_any_table_is_encoded_alike_after_saving_and_row_by_row(old, new, words):
    def table(rows):
        numbers, texts = zip(*rows, strict=True)
        return {"number": np.array(numbers), "text": np.array(texts, object)}

    encoder = Encoder.fit(table(old), words)
    matrix = encoder.transform(table(new)).toarray()
    assert matrix.shape == (len(new), encoder.width) and (np.abs(matrix) <= 4).all()
    rebuilt = Encoder.from_json(json.loads(json.dumps(encoder.to_json(), allow_nan=False)))
    np.testing.assert_array_equal(np.vstack([rebuilt.transform(table([row])).toarray() for row in new]), matrix)


@given(
    st.none() | st.floats(-1e6, 1e6) | st.integers(-9, 99) | st.just("3"),
    st.sampled_from(["Oslo", "Lima", None, 1.5]),
    st.booleans(),
)
def test_one_row_is_encoded_as_in_a_table(age, city, words):
    sample = {"age": np.array([*range(29), np.nan]), "city": np.array(["Oslo", "1.5", None] * 10, object)}
    encoder, row = Encoder.fit(sample, words), {"city": city, "age": age}
    table = encoder.transform({name: np.array([value], object) for name, value in row.items()})
    np.testing.assert_allclose(encoder.row(row), table.toarray(), rtol=1e-6, atol=1e-30)
