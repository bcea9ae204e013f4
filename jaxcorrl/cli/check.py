"""`jaxcorrl check`."""

import time
from pathlib import Path
from typing import Annotated

import typer

from jaxcorrl.base.errors import InputError
from jaxcorrl.cli.terminal import on_interrupt, option, say


def check(
    names: Annotated[list[str] | None, typer.Argument(metavar="[STEP]...")] = None,
    out: Annotated[Path, option("FILE", "The report.")] = Path("jaxcorrl-check.md"),
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace FILE.")] = False,
    minutes: Annotated[str, option("M", "The most that all steps may take.")] = "7.5",
) -> None:
    """Check a GPU or TPU against the CPU, time it, and write a report to attach to an issue.

    The STEPs are devices, exact, engines, sweep, ucbvi and barbar-rl; by default all. A step that
    fails does not stop the others, and the status is then 1.
    """
    began = time.monotonic()
    from jaxcorrl.base import checks
    from jaxcorrl.base.files import write_whole
    from jaxcorrl.base.machines import refuse_tpu_slice
    from jaxcorrl.checkup import report
    from jaxcorrl.checkup.findings import STEPS, Finding
    from jaxcorrl.checkup.supervising import run_steps
    from jaxcorrl.sweeps.values import parse_value

    asked = {checks.one_of("step", x.lower().replace("_", "-"), STEPS) for x in names or STEPS}
    seconds = 60 * checks.number("minutes", parse_value("minutes", minutes), 0, 1440, strict=True)
    refuse_tpu_slice()
    if out.is_dir():
        raise InputError(f"{out} is a folder; give --out the name of a file")
    if out.exists() and not overwrite:
        raise InputError(f"{out} exists; choose another --out, or pass --overwrite")
    findings: list[Finding] = []

    def write() -> None:
        text = report.markdown(findings, time.monotonic() - began)
        write_whole(out, lambda path: path.write_text(text, "utf-8"))

    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        write()
    except OSError as error:
        raise InputError(f"cannot write to --out {out}: {error.strerror}") from error
    chosen = [name for name in STEPS if name in asked or name == "devices"]
    say(f"Checking {', '.join(chosen)}, in at most {seconds / 60:g} minutes")
    with on_interrupt(f"Stopped. {out} has the steps that were done."):
        for finding in run_steps(chosen, seconds - (time.monotonic() - began)):
            findings.append(finding)
            say(f"{finding.verdict:8}{finding.step}: {finding.trial}: {finding.detail}")
            write()
    say(f"{report.summary(findings)}. Wrote {out}")
    if any(finding.verdict == "FAILED" for finding in findings):
        raise typer.Exit(1)
