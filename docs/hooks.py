"""What MkDocs adds to the pages: tables from the code, formulas as MathML, and colours for code.

The pages therefore need no script and no network.
"""

import html
import inspect
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import griffe
import typer
from latex2mathml.converter import convert
from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files
from pygments.formatters import HtmlFormatter

import jaxcorrl as jc
from jaxcorrl import cli
from jaxcorrl.sweeps.names import ADVERSARIES, LEARNERS, defaults_of

# Where a page is read as plain Markdown, these sentences stand in for their tables.
PARAMETERS = re.compile(r"(?m)^`jaxcorrl list ([\w-]+)` prints them\.$")
OPTIONS = re.compile(r"(?m)^`jaxcorrl (\w+) --help` prints its options\.$")
FORMULA = re.compile(r'<(span|div) class="arithmatex">\s*\\[(\[](.*?)\\[)\]]\s*</\1>', re.DOTALL)

# TeX has a thin space around the name of a function, and none around a slash. MathML must be told.
SPACING = {
    r"<m[io]>(ln|log|exp|min|max)</m[io]>": r'<mo lspace="0.17em" rspace="0.1em">\1</mo>',
    "<mo>&#x0002F;</mo>": '<mo lspace="0" rspace="0">/</mo>',
}


def on_files(files: Files, config: MkDocsConfig) -> Files:
    colours = HtmlFormatter().get_style_defs(".highlight")
    files.append(File.generated(config, "code.css", content=colours))
    return files


def on_page_markdown(markdown: str, **_: Any) -> str:
    markdown = PARAMETERS.sub(lambda found: parameters_of(found[1]), markdown)
    return OPTIONS.sub(lambda found: options_of(found[1]), markdown)


def on_page_content(page_html: str, **_: Any) -> str:
    def as_mathml(found: re.Match) -> str:
        display = "inline" if found[1] == "span" else "block"
        mathml = convert(html.unescape(found[2]).strip(), display=display)
        for written, spaced in SPACING.items():
            mathml = re.sub(written, spaced, mathml)
        return mathml

    return FORMULA.sub(as_mathml, page_html)


def parameters_of(name: str) -> str:
    """A learner's or attack's class, and its parameters with their defaults and meanings."""
    is_learner = name in LEARNERS
    kind = LEARNERS[name] if is_learner else ADVERSARIES[name]
    sentence = f"The class is `jc.{'learners' if is_learner else 'adversaries'}.{kind.__name__}`."
    defaults, meanings = defaults_of(kind), meanings_of(kind)
    columns = {"Default": defaults}
    if "preset" in defaults:
        columns = {"Default": vars(kind()), "Theory": vars(kind(preset="theory"))}
    common = ["preset"] if is_learner else defaults_of(jc.adversaries.Timetabled)
    rows = [
        [f"`{key}`", *(as_typed(column[key]) for column in columns.values()), meanings[key]]
        for key in defaults
        if key in meanings and (key not in common or key in own_meanings(kind)) and key != "preset"
    ]
    return f"{sentence}\n\n{table(['Parameter', *columns, 'Meaning'], rows)}" if rows else sentence


def meanings_of(kind: Callable) -> dict[str, str]:
    """A docstring may leave arguments to a base class, or to another learner that it names."""
    words = re.findall(r"\w+", inspect.getdoc(kind))
    named = [getattr(jc.learners, word) for word in words if word in jc.learners.__all__]
    sources = [*named, *reversed(inspect.getmro(kind))]
    return {key: text for source in sources for key, text in own_meanings(source).items()}


def own_meanings(kind: Callable) -> dict[str, str]:
    sections = griffe.Docstring(inspect.cleandoc(kind.__doc__ or "")).parse(
        "google", warnings=False
    )
    return {
        parameter.name: parameter.description
        for section in sections
        if section.kind is griffe.DocstringSectionKind.parameters
        for parameter in section.value
    }


def as_typed(value: Any) -> str:
    if value is None or value is inspect.Parameter.empty:
        return ""
    return f"`{value:g}`" if isinstance(value, float) else f"`{str(value).lower()}`"


def options_of(command: str) -> str:
    parameters = typer.main.get_command(cli.app).commands[command].params
    options = [each for each in parameters if each.opts[0].startswith("--")]
    return table(["Option", "Meaning"], map(option_row, options))


def option_row(option: typer.core.TyperOption) -> list[str]:
    usage = " ".join([*option.opts, *option.secondary_opts, option.metavar or ""]).strip()
    default = f" The default is {as_typed(option.default)}." if option.default else ""
    return [f"`{usage}`", option.help + default]


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    def line(cells: Sequence[str]) -> str:
        texts = (" ".join(cell.split()).replace("|", r"\|").replace("<", "&lt;") for cell in cells)
        return f"| {' | '.join(texts)} |"

    return "\n".join(map(line, [headings, ["---"] * len(headings), *rows]))
