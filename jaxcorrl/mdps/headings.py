"""Which column of a CSV holds what."""

import re

from jaxcorrl.base.errors import InputError
from jaxcorrl.mdps.renaming import advice_for

COLUMNS = {
    "state": ("state", "idstatefrom"),
    "action": ("action", "idaction"),
    "next_state": ("nextstate", "idstateto"),
    "probability": ("probability",),
    "reward": ("reward",),
}
SWITCHES = {
    "done": ("done", "terminal", "terminated", "isdone", "isterminal"),
    "allowed": ("allowed",),
}
# These count only where no column has the full name. None may mean two things, as s1 or t would.
_SHORT = {
    "state": r"s|st|(from|source|src|origin|current)(state)?|statefrom|state",
    "action": r"a|at|act|action",
    "next_state": (
        r"(s|state)('|prime|next|new|to)|sp|ns|st\+1|(next|new)s|newstate"
        r"|(to|next|target|dest|destination|dst|successor)(state)?"
    ),
    "probability": r"p|pr|(trans|transition)?(prob|proba|probability|probabilitie)",
    "reward": r"r|rt|rew|reward|payoff",
}


def columns_in(header: list[str], meanings: dict[str, str]) -> dict[str, list[int]]:
    """The places of the headings that may be each column. `meanings` are the user's own."""
    plain = [_plain(cell) for cell in header]
    own: dict[int, str] = {}
    for name, meant in meanings.items():
        exact = [place for place, cell in enumerate(header) if cell == name]
        alike = [place for place, cell in enumerate(plain) if cell == _plain(name)]
        own |= dict.fromkeys(exact or alike, meant)
    others = {place: cell for place, cell in enumerate(plain) if place not in own}
    found: dict[str, list[int]] = {}
    for name, spellings in (COLUMNS | SWITCHES).items():
        short = rf"({_SHORT.get(name, name)})(s|id)?(\(.*\))?"
        places = (
            [place for place, meant in own.items() if meant == name]
            or [place for place, cell in others.items() if cell in spellings]
            or [place for place, cell in others.items() if re.fullmatch(short, cell)]
        )
        found |= {name: places} if places else {}
    return found


def places_in(header: list[str], meanings: dict[str, str]) -> dict[str, int]:
    """The place of each column, or a refusal that says how to name it."""
    plain, written = [_plain(cell) for cell in header], f"{', '.join(header):.200}"
    if "idoutcome" in plain:
        raise InputError(
            "the column idoutcome means many models in one file; keep the rows of one, and delete "
            "the column"
        )
    if absent := [name for name in meanings if _plain(name) not in plain]:
        raise InputError(f"names has {absent[0]!r}, which is not among {written}")
    found = columns_in(header, meanings)
    unclear = [name for name in COLUMNS if name not in found]
    unclear += [name for name, places in found.items() if len(places) > 1]
    if unclear:
        is_cost = "reward" in unclear and any("cost" in cell for cell in plain)
        raise InputError(
            f"the header needs one column {unclear[0]}, and has {len(found.get(unclear[0], ()))} "
            f"among {written}; say which is which with {advice_for(unclear)}"
            + (", once each cost is a negative reward" if is_cost else "")
        )
    return {name: places[0] for name, places in found.items()}


def _plain(cell: str) -> str:
    """NumPy writes a header as a comment, R puts dots for spaces, and Excel may curl a prime."""
    bare = re.sub(r"^#|[\s_.{}-]", "", cell.lower())
    return re.sub("[\N{RIGHT SINGLE QUOTATION MARK}\N{PRIME}`]", "'", bare)
