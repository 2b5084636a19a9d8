"""Collects the timings of a run, prints the ratios and updates the report."""

import re
from collections import defaultdict

import pytest

from bench import chart, report
from bench.families import FAMILIES

timings = defaultdict(lambda: defaultdict(dict))
absences = defaultdict(lambda: defaultdict(set))
incomplete = set()


def family_of(node_id):
    return re.search(r"\[(\w+): ", node_id)[1]


@pytest.fixture
def record():
    def keep(section, case, contender, figure):
        timings[section][case][contender] = figure

    return keep


def pytest_deselected(items):
    incomplete.update(family_of(item.nodeid) for item in items)


def pytest_runtest_logreport(report):
    if report.failed:
        incomplete.add(family_of(report.nodeid))
    elif report.skipped:
        reason, absent = report.longrepr[2], absences[family_of(report.nodeid)]
        if found := re.search(r"[\w-]+(?= is not installed)|(?<=import ')\w+", reason):
            absent["Skipped, as not installed"].add(found[0])
        elif found := re.search(r"[\w-]+(?= fails to start)", reason):
            model = re.search(r": (\w+)", report.nodeid)[1]
            absent[f"Where {found[0]} fails to start beside this scikit-learn"].add(model)


@pytest.hookimpl(trylast=True)
def pytest_terminal_summary(terminalreporter, exitstatus):
    sections = {
        family.key: report.family_section(family, timings[family.key], absences[family.key])
        for family in FAMILIES
        if family.key in timings
    }
    sections |= {key: write(timings[key]) for key, write in report.OTHERS.items() if key in timings}
    for section in sections.values():
        terminalreporter.write(f"\n{section}\n")
    # A family's figures come from one whole, correct run, so a part of one is only printed.
    whole = [section for key, section in sections.items() if key not in incomplete]
    if whole and exitstatus != pytest.ExitCode.INTERRUPTED:
        report.update(whole)
        chart.draw()
        terminalreporter.write(f"\nUpdated {report.PAGE}\n")
