"""Every example in the README, the manual and the docstrings runs."""

import doctest
import re
from pathlib import Path

import pytest

from tests.catalogue import PUBLIC

ROOT = Path(__file__).parents[2]
EXAMPLES = {
    page.name: "\n".join(blocks)
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if (blocks := re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.M | re.S))
}


@pytest.mark.parametrize("page", EXAMPLES)
def test_page_runs(page):
    exec(compile(EXAMPLES[page], page, "exec"), {"__name__": "__main__"})


@pytest.mark.parametrize("name", PUBLIC)
def test_docstring_is_present_and_true(name):
    member, runner = PUBLIC[name], doctest.DocTestRunner(optionflags=doctest.ELLIPSIS)
    assert member.__doc__
    for example in doctest.DocTestFinder().find(
        member, module=False, globs={member.__name__: member}
    ):
        assert runner.run(example).failed == 0
