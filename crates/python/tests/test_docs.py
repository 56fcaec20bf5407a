"""The manual's Python runs as printed, and every public item is documented."""

import inspect
import re
from functools import cached_property
from operator import attrgetter
from pathlib import Path

import pytest

import covalue as cv

ROOT = Path(__file__).parents[3]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [*ROOT.glob("README.md"), *sorted(ROOT.glob("docs/**/*.md"))]


@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(page.read_text("utf-8"))], ids=lambda p: p.name
)
def test_page(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text, namespace = page.read_text("utf-8"), {"__name__": "__main__"}
    for block in BLOCK.finditer(text):
        # Blank lines keep a traceback's line numbers those of the page.
        source = "\n" * text.count("\n", 0, block.start(1)) + block[1]
        exec(compile(source, page, "exec"), namespace)


@pytest.mark.parametrize("page", ["papers.md", "choosing.md"])
def test_the_tables_name_real_items(page):
    text = (ROOT / "docs" / page).read_text("utf-8")
    names = re.findall(rf"`((?:{'|'.join(cv._SUBJECTS)})\.[\w.]*\w)", text)
    assert all(attrgetter(*names)(cv))


def public_items(module):
    for name in module.__all__:
        item = getattr(module, name)
        if callable(item):
            yield name, item
        ours = [base for base in getattr(item, "__mro__", []) if "covalue" in base.__module__]
        for member, value in (entry for base in ours for entry in vars(base).items()):
            is_code = inspect.isroutine(value) or isinstance(value, property | cached_property)
            if is_code and not member.startswith("_") and not member.endswith("_request"):
                yield f"{name}.{member}", getattr(item, member)


@pytest.mark.parametrize("module", [cv, *attrgetter(*cv._SUBJECTS)(cv)], ids=attrgetter("__name__"))
def test_every_public_item_has_a_docstring(module):
    def is_documented(name, item):
        # A dataclass without one gets its signature in its place.
        text = item.__doc__ if inspect.isclass(item) else inspect.getdoc(item)
        return bool(text) and not text.startswith(f"{name}(")

    assert not [name for name, item in public_items(module) if not is_documented(name, item)]
