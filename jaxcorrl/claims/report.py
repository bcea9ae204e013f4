"""The files that a claim's measurement is written to, and the report on its group."""

import re
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

import pandas as pd
from matplotlib.figure import Figure

from jaxcorrl.base import checks
from jaxcorrl.base.errors import InputError
from jaxcorrl.base.files import write_whole
from jaxcorrl.claims.catalogue import CLAIMS, FIGURES, PUBLISHED
from jaxcorrl.claims.claim import Finding, Lab
from jaxcorrl.claims.verdicts import Fit, overall
from jaxcorrl.figures.style import save
from jaxcorrl.results.summary import FORMAT_VERSION, as_csv
from jaxcorrl.results.tables import Table
from jaxcorrl.results.text import estimate

WORK = "sweeps"
_CLAIMS_PREFACE = """Made by `jaxcorrl figures`. The claims are from the talk on BARBAR-RL (Chen, Du
and Jamieson, 2021). A learner plays with its defaults unless its name gives a constant.

**The bounds are upper bounds.** An attack that does less harm than a bound allows does not refute
it, and none of these attacks need be the worst. The bounds also hide logarithms and factors of S, A
and H, and are for the theory's constants. So a verdict is about this implementation at these sizes.

Each number has a 95% interval over seeds. That of a ratio or an exponent comes from the jackknife,
which leaves out each seed in turn. *Extra regret* is the regret above that of a clean run.
"""
_CLAIMS_VERDICTS = """Each rule was fixed before the data were seen. It is *borne out* if the whole
interval meets it, *not borne out* if none of it does, and otherwise *inconclusive*. A claim gets
the worst verdict of its rules.
"""
_PUBLISHED_PREFACE = """Made by `jaxcorrl figures --published`. Each section plays another paper's
set-up, with that paper's constants and none of our tuned ones. Each of our numbers has a 95%
interval over seeds.
"""
_PUBLISHED_VERDICTS = """A published number is *borne out* if the whole interval of our mean lies
within 25% of it, *not borne out* if none of it does, and otherwise *inconclusive*. The published
number's own error is left out. A section gets its worst verdict.
"""
_NO_VERDICT = "none, since this was a quick run"
_CLAIM_AND_VERDICT = re.compile(
    r"^\*\*(Claim|Our addition)\.\*\* (.+?)$.*?^\*\*Verdict: (.+?)\.\*\*$", re.MULTILINE | re.DOTALL
)


class _Report(NamedTuple):
    title: str
    preface: str
    on_verdicts: str
    claims: dict[str, ModuleType]


_REPORTS = {
    "report.md": _Report("The paper's claims, measured", _CLAIMS_PREFACE, _CLAIMS_VERDICTS, CLAIMS),
    "published.md": _Report(
        "Published results, reproduced", _PUBLISHED_PREFACE, _PUBLISHED_VERDICTS, PUBLISHED
    ),
}


def report_of(name: str) -> str:
    """The file that reports on a figure."""
    return next(file for file, report in _REPORTS.items() if name in report.claims)


def files_of(report: str) -> tuple[str, ...]:
    """A report, and all that may be written beside it."""
    names = _REPORTS[report].claims
    return (report, *(f"{name}.{suffix}" for name in names for suffix in ("png", "pdf", "csv")))


def is_begun(out: Path, report: str) -> bool:
    """Whether the folder holds work on a report's figures, so that their files are ours."""
    names = tuple(_REPORTS[report].claims)
    work = (*(out / WORK).glob("*.md"), *(out / WORK).glob("*/*"))
    return any(path.name.startswith(names) for path in work)


def write_finding(out: Path, name: str, finding: Finding, lab: Lab) -> None:
    """The figure, its data, and the report with this claim's section made anew."""
    (out / WORK).mkdir(exist_ok=True)
    _write_text(out / WORK / f"{name}.md", section(name, finding, lab.quick))
    _write_figure(out, name, FIGURES[name].figure(finding.data))
    _write_text(out / f"{name}.csv", as_csv(finding.data.assign(format_version=FORMAT_VERSION)))
    title, preface, on_verdicts, group = _REPORTS[report_of(name)]
    files = {each: out / WORK / f"{each}.md" for each in group}
    sections = {each: path.read_text("utf-8") for each, path in files.items() if path.exists()}
    opening = [preface]
    if not all(_NO_VERDICT in text for text in sections.values()):
        opening = [_table_of_verdicts(sections), on_verdicts, preface]
    _write_text(out / report_of(name), "\n".join([f"# {title}\n", *opening, *sections.values()]))


def redraw(out: Path, name: str) -> None:
    """The figure, from the data that were written beside it."""
    file = out / f"{name}.csv"
    try:
        data = pd.read_csv(file)
        checks.format_version(file, data.format_version.max(), FORMAT_VERSION)
        figure = FIGURES[name].figure(data)
    except FileNotFoundError:
        raise InputError(f"there is no {file}; measure it first, without --redraw") from None
    except (AttributeError, KeyError, pd.errors.ParserError, pd.errors.EmptyDataError) as error:
        raise InputError(
            f"{file} lacks what its figure needs ({error}); measure it again"
        ) from error
    _write_figure(out, name, figure)


def outcome(fits: Sequence[Fit], quick: bool) -> str:
    """A claim's verdict. A quick run has none, since it has fewer seeds and shorter runs."""
    return _NO_VERDICT if quick else overall(fits)


def section(name: str, finding: Finding, quick: bool) -> str:
    def judged(fits: Sequence[Fit], table: Table | None = None) -> list[str]:
        rows = [(x.what, x.rule, x.verdict, estimate(x.value, x.low, x.high)) for x in fits]
        table = table or Table(("Measure", "Rule", "Verdict", "Value"), rows, words=3)
        shown = table.without("Verdict") if quick else table
        return [f"**Verdict: {outcome(fits, quick)}.**", shown.markdown()] if fits else []

    parts = [
        f"## {name}",
        f"**Claim.** {FIGURES[name].CLAIM}",
        f"**Set-up.** {finding.setup}",
        f"![{name}]({name}.png)",
        *judged(finding.fits, finding.table),
    ]
    if addition := finding.addition:
        parts += [f"**Our addition.** {addition.claim}", *judged(addition.fits)]
    parts += [finding.remarks, f"The figure as [PDF]({name}.pdf), and its [data]({name}.csv)."]
    return "\n\n".join(filter(None, parts)) + "\n"


def _table_of_verdicts(sections: dict[str, str]) -> str:
    """The verdicts are read from the sections, since other commands may have measured those."""
    rows = [
        f"| [{name}](#{name}) | {claim if kind == 'Claim' else f'{kind}: {claim}'} | {verdict} |"
        for name, text in sections.items()
        for kind, claim, verdict in _CLAIM_AND_VERDICT.findall(text)
    ]
    return "\n".join(["| Figure | Claim | Verdict |", "|---|---|---|", *rows, ""])


def _write_figure(out: Path, name: str, figure: Figure) -> None:
    for suffix in ("png", "pdf"):
        save(figure, out / f"{name}.{suffix}")


def _write_text(path: Path, text: str) -> None:
    write_whole(path, lambda partial: partial.write_text(text, "utf-8"))
