"""One step, in a process of its own. It prints each trial's name and then its outcome, as JSON."""

import importlib
import json
import sys

from jaxcorrl.checkup.findings import STEPS, Trials

MARK = "jaxcorrl check: "  # Drivers print too.


def carry_out(trials: Trials) -> None:
    for name, trial in trials:
        print(MARK + json.dumps([name]), flush=True)
        try:
            outcome = trial()
        except Exception as error:
            outcome = "FAILED", f"{type(error).__name__}: {error}"
        print(MARK + json.dumps([name, *outcome]), flush=True)


if __name__ == "__main__":
    step = STEPS[sys.argv[1]]
    carry_out(importlib.import_module(f"jaxcorrl.checkup.{step.module}").trials(*step.arguments))
