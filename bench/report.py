"""Turns timings into the sections of docs/performance.md."""

import math
import platform
import re
from importlib import metadata
from pathlib import Path
from statistics import geometric_mean

from cpuinfo import get_cpu_info

from bench.contest import OURS, Family
from fastml.kernels.runtime import REGISTER_BITS, default_thread_count

Timings = dict[str, dict[str, float]]
"""Seconds, by case and then by contender."""

PAGE = Path(__file__).parents[1] / "docs" / "performance.md"
INTRODUCTION = """\
# Performance

`make bench` writes this page, and `make bench K=kmeans` rewrites one part of it.

A **ratio** is a peer's time over ours, on the same input, in the same run, through the public API
with validation included. Each time is the median of the calls that fit in 0.15 s, or the better of
two, or one call if that takes over half a second. Each peer runs on all threads and on one, and its
better setting counts; a long call that kept to one thread is not repeated. Every case asserts that
our result is as good as each peer's. A family's figure is the geometric mean of its ratios to the
fastest peer of each case. Compile time is left out, and measured under [Start-up](#start-up).

PyTorch is a peer only where it is already installed, and the Fashion-MNIST cases need Debian's
`dataset-fashion-mnist`. A section names whatever was missing from its run.
"""


def duration(seconds: float) -> str:
    unit, size = ("s", 1) if seconds >= 1 else ("ms", 1e-3) if seconds >= 1e-3 else ("µs", 1e-6)
    return f"{float(f'{seconds / size:.3g}'):g} {unit}"


def times(ratio: float) -> str:
    """With more digits near and below 1, so that no loss rounds to a tie."""
    return f"{ratio:.1f}x" if ratio >= 1.05 else f"{math.floor(100 * ratio) / 100:.2f}x"


def table(header: list[str], rows: list[list[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def hardware(peers: list[str]) -> str:
    installed = {package.name.lower(): package.version for package in metadata.distributions()}
    names = dict.fromkeys(["numpy", "numba", *(peer.split()[0].lower() for peer in peers)])
    versions = ", ".join(f"{name} {installed[name]}" for name in names if name in installed)
    cpu = get_cpu_info()
    return (
        f"Measured on {cpu['brand_raw']} (family {cpu.get('family')}), {default_thread_count()} "
        f"cores, {REGISTER_BITS}-bit vectors, with Python {platform.python_version()}, {versions}."
    )


def family_section(family: Family, timings: Timings, absences: dict[str, set[str]]) -> str:
    rows, ratios = [], []
    for case, seconds in timings.items():
        peers = {name: time for name, time in seconds.items() if name != OURS}
        if OURS not in seconds or not peers:
            continue
        ours, (best, fastest) = seconds[OURS], min((time, name) for name, time in peers.items())
        ratios.append(best / ours)
        sklearn = times(peers["scikit-learn"] / ours) if "scikit-learn" in peers else ""
        rows.append(
            [case, duration(ours), fastest, duration(best), f"**{times(best / ours)}**", sklearn]
        )
    parts = [f"## {family.title}", family.method]
    if ratios:
        parts.append(
            f"**{geometric_mean(ratios):.1f}x** the fastest peer over {len(ratios)} cases, against "
            f"a target of {family.target:g}x. The worst case is {times(min(ratios))}."
        )
    header = ["Case", "fastml", "Fastest peer", "Its time", "Ratio", "To scikit-learn"]
    parts += [table(header, rows), hardware(list(family.contenders))]
    parts += [f"{reason}: {', '.join(sorted(names))}." for reason, names in absences.items()]
    return "\n\n".join(parts)


def startup_section(timings: Timings) -> str:
    columns = ["empty cache", "warm cache", "scikit-learn"]
    rows = [
        [case, *(duration(seconds[name]) if name in seconds else "" for name in columns)]
        for case, seconds in timings.items()
    ]
    method = (
        "A fresh process that imports the library and makes one small call, with bytecode compiled."
    )
    header = ["Call", "Empty cache", "Warm cache", "scikit-learn"]
    return "\n\n".join(["## Start-up", method, table(header, rows), hardware(["scikit-learn"])])


def memory_section(figures: Timings) -> str:
    rows = [[case, f"{used[OURS] / 1e6:,.0f} MB"] for case, used in figures.items()]
    method = "Bytes allocated beyond the input and the output, as `tracemalloc` counts them."
    return "\n\n".join(["## Memory", method, table(["Case", "Memory"], rows), hardware([])])


def interrupts_section(timings: Timings) -> str:
    longest = sorted(timings.items(), key=lambda entry: -entry[1][OURS])[:5]
    method = (
        f"Each of the {len(timings)} estimators and functions starts on 300,000 rows of 24 "
        "columns, under a timer. These are the longest that Ctrl-C would have had to wait."
    )
    rows = [[f"`{name}`", duration(seconds[OURS])] for name, seconds in longest]
    return "\n\n".join(["## Ctrl-C", method, table(["Call", "Wait"], rows), hardware([])])


OTHERS = {"startup": startup_section, "memory": memory_section, "interrupts": interrupts_section}


def update(sections: list[str]) -> None:
    """Replace these sections of the page, and keep the others."""
    kept = re.split(r"\n(?=## )", PAGE.read_text("utf-8"))[1:] if PAGE.exists() else []
    by_heading = {section.partition("\n")[0]: section.strip() for section in [*kept, *sections]}
    PAGE.write_text("\n".join([INTRODUCTION, "\n\n".join(by_heading.values()), ""]), "utf-8")
