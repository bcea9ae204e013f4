"""The option `names`, which says what a file's own columns, arrays or letters stand for."""

import re
from collections.abc import Collection, Mapping

from jaxcorrl.base import checks
from jaxcorrl.base.errors import InputError

Names = Mapping[str, str] | str  # {"yours": "ours"}, or as it is typed, "[yours:ours,...]"

_PAIR = re.compile(r"\s*(.+?)\s*[:=]\s*([^,;:=]+?)\s*(?:[,;]|$)")


def read_names(names: Names | None, ours: Collection[str]) -> dict[str, str]:
    """Each of the user's names, with the one of `ours` that it stands for."""
    if isinstance(names, str):
        text = names.strip().removeprefix("[").removeprefix("{").rstrip("]}")
        if not _PAIR.sub("", text):
            names = {key.strip("'\""): own.strip("'\"") for key, own in _PAIR.findall(text)}
    if not isinstance(names, Mapping | None):
        raise InputError(f"cannot read names={names!r:.80}; write {advice_for(list(ours)[:2])}")
    spellings = {name.lower(): name for name in ours}
    found = {}
    for theirs, given in (names or {}).items():
        meant = spellings.get(str(given).lower(), given)
        if meant not in spellings.values() and str(theirs).lower() in spellings:
            raise InputError(f"in names, yours comes first, as in names=[{given}:{theirs}]")
        found[str(theirs)] = checks.one_of(f"meaning of {theirs!r} in names,", meant, ours)
    return found


def advice_for(missing: Collection[str]) -> str:
    return f"names=[{','.join(f'YOURS:{name}' for name in missing)}]"
