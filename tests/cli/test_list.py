import inspect

import pytest

from jaxcorrl.cli.terminal import console
from jaxcorrl.sweeps import names

EVERY = names.MDPS | names.LEARNERS | names.ADVERSARIES


@pytest.fixture(autouse=True)
def eighty_columns(monkeypatch):
    monkeypatch.setattr(console, "_width", 80)


def test_the_list_names_everything_on_two_small_screens(command):
    printed = command("list")[1]
    assert set(EVERY) <= set(printed.split())
    assert len(printed.splitlines()) <= 48
    assert max(map(len, printed.splitlines())) <= 80


def test_a_name_gives_its_whole_description_and_every_parameter(command):
    for name, factory in EVERY.items():
        printed = command(f"list {name.upper().replace('-', '_')}")[1]
        assert " ".join(inspect.getdoc(factory).split()) in " ".join(printed.split())
        assert all(f"\n  {parameter}" in printed for parameter in names.defaults_of(factory))
        assert max(map(len, printed.splitlines())) <= 80
    assert "\n  states=6\n" in command("list riverswim:states=3")[1]
    assert "\n  order=sas\n" in command("list file")[1]


def test_a_kind_gives_a_summary_of_each(command):
    printed = " ".join(command("list learners")[1].split())
    for name, factory in names.LEARNERS.items():
        assert f"{name} {inspect.getdoc(factory).splitlines()[0]}" in printed


def test_an_unknown_name_gets_the_nearest(command):
    status, _, errors = command("list ucbv")
    assert status == 2
    assert "did you mean 'ucbvi'" in errors
