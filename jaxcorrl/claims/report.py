"""The files that a claim's measurement is written to, and the report on all of them."""

import math
from pathlib import Path

from jaxcorrl.base.files import write_whole
from jaxcorrl.claims.catalogue import CLAIMS
from jaxcorrl.claims.claim import Finding, Lab
from jaxcorrl.claims.verdicts import overall
from jaxcorrl.results.summary import as_csv
from jaxcorrl.results.tables import Table, number

FORMAT_VERSION = 1
REPORT, WORK = "report.md", "sweeps"
_PREFACE = """# The paper's claims, measured

Made by `jaxcorrl figures`. The claims are from the talk on BARBAR-RL (Chen, Du and Jamieson, 2021).

**The bounds are upper bounds.** An attack that does less harm than a bound allows does not refute
it, and none of these attacks need be the worst. The bounds also hide logarithms and factors of S, A
and H, and are for the theory's constants. So a verdict is about this implementation at these sizes.

Each number has a 95% bootstrap interval over seeds. Its rule was fixed before the data were seen. A
rule is *borne out* if the whole interval meets it, *not borne out* if none of it does, and
otherwise *inconclusive*. A claim gets the worst verdict of its rules. *Extra regret* is the regret
above that of a clean run.
"""


def write_finding(out: Path, name: str, finding: Finding, lab: Lab) -> None:
    """The figure, its data, and the report with this claim's section made anew."""
    for suffix in ("png", "pdf"):
        write_whole(out / f"{name}.{suffix}", finding.figure.savefig)
    _write_text(out / f"{name}.csv", as_csv(finding.data.assign(format_version=FORMAT_VERSION)))
    (out / WORK).mkdir(exist_ok=True)
    _write_text(out / WORK / f"{name}.md", section(name, finding, lab.quick))
    sections = (out / WORK / f"{each}.md" for each in CLAIMS)
    texts = [path.read_text("utf-8") for path in sections if path.exists()]
    _write_text(out / REPORT, "\n".join([_PREFACE, *texts]))


def section(name: str, finding: Finding, quick: bool) -> str:
    rows = [
        (
            fit.what,
            fit.rule,
            fit.verdict,
            number(fit.value),
            f"{number(fit.low)} to {number(fit.high)}"
            if math.isfinite(fit.high - fit.low)
            else "unbounded",
        )
        for fit in finding.fits
    ]
    table = Table(("Measure", "Rule", "Verdict", "Value", "95% interval"), rows, words=3)
    warning = " This was a quick run, which is too small to settle anything." * quick
    parts = (
        f"## {name}",
        f"**Claim.** {CLAIMS[name].CLAIM}",
        f"**Set-up.** {finding.setup}",
        f"**Verdict: {overall(finding.fits)}.**{warning}",
        f"![{name}]({name}.png)",
        table.markdown(),
        finding.remarks,
        f"The figure as [PDF]({name}.pdf), and its [data]({name}.csv).",
    )
    return "\n\n".join(filter(None, parts)) + "\n"


def _write_text(path: Path, text: str) -> None:
    write_whole(path, lambda partial: partial.write_text(text, "utf-8"))
