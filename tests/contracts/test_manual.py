"""Every example in the README, the manual, the docstrings and examples/ runs."""

import doctest
import inspect
import multiprocessing
import re
import runpy
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from bench import data
from tests.catalogue import PUBLIC, RESULTS

ROOT = Path(__file__).parents[2]
EXAMPLES = {
    page.name: "\n".join(blocks)
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if (blocks := re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.M | re.S))
}


@pytest.mark.parametrize("page", EXAMPLES)
def test_page_runs(page):
    exec(compile(EXAMPLES[page], page, "exec"), {"__name__": "__main__"})


@pytest.mark.skipif(sys.platform != "linux", reason="forks, as a script may set limits on itself")
@pytest.mark.filterwarnings("ignore:.*fork.*")
@pytest.mark.parametrize("script", sorted(path.stem for path in ROOT.glob("examples/*.py")))
def test_script_runs(script, tmp_path, monkeypatch, capfd):
    noise = np.random.default_rng(0).random((30, 784)), np.arange(30) % 10
    monkeypatch.setattr(data, "fashion_mnist", lambda *_: noise)  # It may not be installed.
    monkeypatch.setattr(sys, "argv", [script, str(tmp_path)])
    run = partial(runpy.run_module, f"examples.{script}", run_name="__main__")
    (child := multiprocessing.get_context("fork").Process(target=run)).start()
    child.join()
    printed = capfd.readouterr()
    assert child.exitcode == 0, printed.err
    assert printed.out or any(tmp_path.iterdir())


@pytest.mark.parametrize("name", PUBLIC)
def test_docstring_is_present_and_true(name):
    member, runner = PUBLIC[name], doctest.DocTestRunner(optionflags=doctest.ELLIPSIS)
    assert member.__doc__
    for example in doctest.DocTestFinder().find(
        member, module=False, globs={member.__name__: member}
    ):
        assert runner.run(example).failed == 0


@pytest.mark.parametrize("name", [name for name in PUBLIC if PUBLIC[name] not in RESULTS])
def test_docstring_names_every_parameter(name):
    member = PUBLIC[name]
    # Dask's estimators refer to the one-machine classes that they extend.
    described = member.__mro__ if ".distributed." in name else [member]
    lines = "\n".join(inspect.getdoc(each) or "" for each in described).splitlines()
    headings = (line.split(" : ")[0] for line in lines if re.fullmatch(r"[\w*, ]+( : .*)?", line))
    assert set(inspect.signature(member).parameters) <= set(re.findall(r"\w+", " ".join(headings)))


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda page: page.name
)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8").lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", text).replace(" ", "-") for text in headings]
