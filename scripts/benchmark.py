"""Measure speed and memory, on whichever device JAX finds.

Each section runs in a process of its own, and races are pinned to one core and timed in processor
time. It prints Markdown, and writes benchmark.json and scaling.png. A section that is run again
replaces its part of the JSON.
"""

import argparse
import json
from pathlib import Path

from benchmarks.processes import alone
from tabulate import tabulate

FORMAT_VERSION = 1
MODULES = {
    "races": "river lake taxi layout phased leap rollout evaluate estall learners costly attacks",
    "large_models": "native attacked gaps",
    "linear": "linear",
    "scouting": "scout_grid scout_taxi",
    "waiting": "waiting shared",
    "own_loop": "environment",
    "h100": "h100",
    "growth": "scaling arithmetic memory",
    "whole_jobs": "cores sweeps commands",
}
SECTIONS = {section: module for module, names in MODULES.items() for section in names.split()}


def markdown(rows: list[dict]) -> str:
    def cell(value: object) -> object:
        if isinstance(value, int | float):
            return f"{value:,.0f}" if value >= 1000 else f"{value:.3g}"
        return value

    cells = [{heading: cell(value) for heading, value in row.items()} for row in rows]
    return tabulate(cells, "keys", "github", disable_numparse=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=", ".join(SECTIONS))
    parser.add_argument("--out", type=Path, default=Path("benchmark"), metavar="DIR")
    parser.add_argument(
        "--environments",
        type=Path,
        default=Path(".venv-rivals"),
        metavar="DIR",
        help="where to install rlberry and gymnax",
    )
    parser.add_argument("--offline", action="store_true", help="leave out rlberry and gymnax")
    arguments = parser.parse_args()
    if unknown := set(arguments.sections) - set(SECTIONS):
        parser.error(f"unknown section {unknown.pop()}; choose from {', '.join(SECTIONS)}")
    environments = None if arguments.offline else arguments.environments
    arguments.out.mkdir(parents=True, exist_ok=True)
    file = arguments.out / "benchmark.json"
    records = json.loads(file.read_text())["sections"] if file.exists() else {}
    # The H100's compiler is a large download, so that section runs only when it is named.
    for section in arguments.sections or [name for name in SECTIONS if name != "h100"]:
        module = SECTIONS[section]
        pinned = module not in ("whole_jobs", "scouting")
        record = alone(
            "benchmarks.report", "measure", module, section, environments, one_core=pinned
        )
        records[section] = record
        print(f"\n{record['title']} ({record['device']})\n\n{markdown(record['rows'])}", flush=True)
        whole = {"format_version": FORMAT_VERSION, "sections": records}
        file.write_text(json.dumps(whole, indent=1) + "\n")
        if section == "scaling":
            plot = arguments.out / "scaling.png"
            alone("benchmarks.report", "plot_scaling", record, plot, one_core=False)


if __name__ == "__main__":
    main()
