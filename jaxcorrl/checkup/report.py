"""The report, which is meant to be made public: it names no user, host or path."""

import contextlib
import getpass
import os
import platform
import re
import sys
import tempfile
from importlib import metadata
from pathlib import Path

from jaxcorrl import __version__
from jaxcorrl.checkup.findings import Finding
from jaxcorrl.results.tables import Table

_PACKAGES = re.compile(r"jax|jaxlib|jax-(cuda|rocm).*|libtpu|numpy")
_SETTINGS = re.compile(
    r"JAXCORRL_\w+|JAX_(PLATFORMS|ENABLE_X64|DEFAULT_\w+)|XLA_(FLAGS|(PYTHON_)?CLIENT_\w+)"
)
_PATH = re.compile(r"(?:<path>|(?<![\w.])(?:[A-Za-z]:|~)?[/\\](?=\w))[^\s'\":,()]*")
_MOST_CHARACTERS = 1000


def summary(findings: list[Finding]) -> str:
    verdicts = [each.verdict for each in findings]
    counts = (verdicts.count(verdict) for verdict in ("ok", "FAILED", "skipped"))
    return "{} ok, {} failed, {} skipped".format(*counts)


def markdown(findings: list[Finding], seconds: float) -> str:
    setup = {
        "jaxcorrl": __version__,
        "Python": platform.python_version(),
        "system": f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores",
    }
    installed = {str(x.name).lower().replace("_", "-"): x.version for x in metadata.distributions()}
    setup |= {name: installed[name] for name in sorted(installed) if _PACKAGES.fullmatch(name)}
    setup |= {name: anonymous(x) for name, x in os.environ.items() if _SETTINGS.fullmatch(name)}
    rows = [(x.step, x.trial, x.verdict, anonymous(x.detail)[:_MOST_CHARACTERS]) for x in findings]
    parts = (
        "# jaxcorrl check",
        f"{summary(findings)}, in {seconds:.0f} s.",
        Table(("setup", "value"), list(setup.items()), 2).markdown(),
        Table(("step", "trial", "verdict", "detail"), rows, 4).markdown(),
    )
    return "\n\n".join(parts) + "\n"


def anonymous(text: str) -> str:
    folders = {str(Path.home()), os.getcwd(), sys.prefix, tempfile.gettempdir()}
    for folder in sorted(folders, key=len, reverse=True):  # first, since they may have spaces
        text = text.replace(folder, "<path>") if len(folder) > 1 else text
    text, names = _PATH.sub("<path>", text), [platform.node()]
    with contextlib.suppress(KeyError, OSError):  # A container's user may have no name.
        names.append(getpass.getuser())
    for name in filter(None, names):
        text = re.sub(rf"(?<![^\W_]){re.escape(name)}(?![^\W_])", "<name>", text)
    return text
