"""The examples and every Python block of the docs run, and the docs' links lead somewhere."""

import re
from pathlib import Path

import pytest

from ee_gym.logs import read_impressions

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(page.read_text("utf-8"))], ids=lambda p: p.name
)
def test_a_pages_code_runs(page, python):
    code = "\n".join(BLOCK.findall(page.read_text("utf-8")))
    if page.name == "rl.md":
        pytest.importorskip("stable_baselines3")
    assert python(f"{code}\nprint('finished')").endswith("finished")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text("utf-8")):
        assert (page.parent / target).exists(), target


def example(python, name):
    return python(f"import runpy; runpy.run_path({str(ROOT / 'examples' / name)!r}, run_name='__main__')")


def test_the_researchers_job(python, tmp_path):
    output = example(python, "new_policy.py")
    (plain, plain_error), (kernel, kernel_error) = (
        map(float, re.search(rf"{label} +([\d.]+) ± ([\d.]+)", output).groups()) for label in ("plain", "kernel")
    )
    assert abs(plain - kernel) < plain_error + kernel_error
    assert (tmp_path / "regret.pdf").read_bytes().startswith(b"%PDF")


def test_the_product_engineers_job(python):
    assert int(re.search(r"now gets (\d+)%", example(python, "new_items.py"))[1]) > 90


def test_the_carousel(python, tmp_path):
    assert float(re.search(r"earns ([\d.]+) times", example(python, "carousel.py"))[1]) > 1.3
    log = read_impressions(tmp_path / "carousel.csv", features=["device"])
    assert len(log.items) == 29 * 500 * 3 and log.propensity is not None and log.position is not None
