"""Which constants a preset fills in, and which survive `replace`."""

import itertools
import pickle

import jax
import jax.numpy as jnp
import pytest
from support import make

import jaxcorrl as jc
from jaxcorrl.learners import UCBVI, Cobe, TsallisINF, UCBVIPhased
from jaxcorrl.sweeps.names import LEARNERS

PRESETS = ("practical", "theory")


@pytest.mark.parametrize("kind", LEARNERS.values())
def test_a_given_constant_stays_under_a_new_preset_and_the_others_follow_it(kind):
    for old, new in itertools.product(PRESETS, PRESETS):
        assert kind(preset=old).replace(preset=new) == kind(preset=new)
        for name in kind.constants:
            # It was given, even if it is just what the old preset would have chosen.
            for value in (0.375, getattr(kind(preset=old), name)):
                given = {name: value}
                assert kind(preset=old, **given).replace(preset=new) == kind(preset=new, **given)


def test_what_was_given_is_remembered_through_changes_and_pickling():
    learner = UCBVI(scale=4).replace(delta=0.1).replace(preset="theory")
    assert (learner.scale, learner.delta, learner.bonus, learner.spread) == (4, 0.1, "bernstein", 0)
    back = pickle.loads(pickle.dumps(learner)).replace(preset="practical")
    assert back == UCBVI(scale=4, delta=0.1)
    assert back.replace(scale=None).replace(preset="theory").scale == 1


@pytest.mark.parametrize(
    ("kind", "given", "changes"),
    [
        (UCBVI, {}, {"bonus": "hoeffding"}),
        (UCBVI, {"scale": 0}, {"bonus": "hoeffding"}),
        (UCBVI, {"bonus": "hoeffding"}, {"preset": "theory"}),
        (UCBVIPhased, {"bonus": "bernstein"}, {"bonus": "practical"}),
        (TsallisINF, {"learning_rate": 4}, {"estimator": "importance-weighted"}),
        (TsallisINF, {"estimator": "importance-weighted"}, {"estimator": "reduced-variance"}),
    ],
)
def test_a_switch_brings_only_the_constants_that_were_not_given(kind, given, changes):
    assert kind(**given).replace(**changes) == kind(**given | changes)


def test_equal_constants_share_a_compilation_whether_or_not_they_were_given():
    traced = []

    @jax.jit
    def margin(learner):
        traced.append(learner)
        return learner.margin

    usual = Cobe()
    assert margin(usual) == margin(Cobe(margin=usual.margin, scale=usual.scale)) == usual.margin
    assert len(traced) == 1


def test_a_learner_that_jax_rebuilt_keeps_the_constants_that_differ_from_its_preset():
    rebuilt = jax.tree.map(jnp.asarray, Cobe(margin=3))
    assert rebuilt.replace(preset="theory") == Cobe(preset="theory", margin=3)
    with pytest.raises(ValueError, match="preset cannot be replaced"):
        jax.jit(lambda learner: learner.replace(preset="theory"))(rebuilt)


def test_a_term_with_the_constant_0_is_left_out_of_the_program():
    def roots(learner):
        spec, key = jc.Spec.of(jc.mdps.fork(), 10), jax.random.key(0)
        program = jax.make_jaxpr(UCBVI.act)(learner, learner.init(key, spec), key)
        return str(program).count("sqrt")

    assert roots(UCBVI(scale=1, spread=0)) == 1 < roots(UCBVI())


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("ucbvi:preset=sound", "choose from practical, theory"),
        ("ucbvi:spread=-1", "spread must be in"),
        ("cobe:delta=1", r"delta must be in \(0, 1\)"),
        ("epsilon-greedy:decay=0", "decay must be in"),
    ],
)
def test_a_bad_preset_or_constant_is_refused(name, message):
    with pytest.raises(ValueError, match=message):
        make("learner", name)


@pytest.mark.parametrize("kind", LEARNERS.values())
def test_every_failure_probability_is_checked(kind):
    with pytest.raises((ValueError, TypeError), match="delta"):
        kind(delta=2)
