"""`python -m fastml compile [module ...]` fills the compile cache, as for a container image."""

import argparse
import warnings

from tqdm import tqdm

from ._rehearsal import MODULES, rehearsals


def main() -> None:
    parser = argparse.ArgumentParser("python -m fastml")
    summary = "Compile the kernels now, so that first calls do not."
    command = parser.add_subparsers(required=True, metavar="compile").add_parser(
        "compile", help=summary, description=summary
    )
    listed = ", ".join(MODULES)
    command.add_argument("modules", nargs="*", metavar="module", help=f"by default all: {listed}")
    modules = parser.parse_args().modules or MODULES
    if unknown := [module for module in modules if module not in MODULES]:
        command.error(f"{unknown[0]!r} is not one of {listed}")
    warnings.simplefilter("ignore")  # The fits are cut short on purpose.
    jobs = [job for module in modules for job in rehearsals(module)]
    with tqdm(jobs, unit="call", bar_format="{l_bar}{bar}| {n}/{total} [{elapsed}]") as bar:
        for name, call in bar:
            bar.set_description(f"{name:30}")
            call()


if __name__ == "__main__":
    main()
