"""Timetables at the limits of the clocks, and their fields as users read them."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import FixedMixture, make, river, run_seeds

import jaxcorrl as jc
from jaxcorrl.adversaries import Flip, Hide, ObservationFree, Sequence, Together
from jaxcorrl.engines.choice import choose_engine
from jaxcorrl.engines.simulate import start

KEY = jax.random.key(0)
ARMS = jc.mdps.bandit([0.9, 0.1])
FIRST_ARM = FixedMixture(np.zeros((1, 1, 1), int), np.ones(1), np.inf)


def traced_run(attack, episodes, mdp=ARMS):
    """The run's shapes. The attack is not traced, and nothing is played."""
    learner = jc.learners.UCBVIPhased()
    return jax.eval_shape(
        lambda key: jc.simulate(key, mdp, learner, attack, episodes=episodes), KEY
    )


@pytest.mark.parametrize(
    "attack",
    [
        Flip(period=1e15, pulse=1, reward_budget=1000),
        Flip(period=10**15 + 1, pulse=2**20),
        Together([Flip(stop=3), Flip(period=1e15)]),
        Sequence([Flip(strength=1e-9, reward_budget=4e7), Flip(stop=5)]),
        ObservationFree(start=2**53, blank=3, lure=3),
    ],
)
def test_changes_that_the_clock_cannot_place_are_refused(attack):
    with pytest.raises(ValueError, match=r"past 2\^53"):
        traced_run(attack, 1e17)


@pytest.mark.slow
def test_under_jit_they_are_marked_and_those_that_it_can_place_are_right():
    def spent(**timetable):
        run = run_seeds(ARMS, FIRST_ARM, Flip(**timetable), 1, (1e17,), "leap")
        return run.reward_corruption[0, 0]

    assert np.isnan(spent(start=2**53, period=2**53, pulse=1))
    assert np.isnan(spent(period=8 * 10**15 + 1, pulse=2**20, reward_budget=1e9))
    for timetable, expected in (
        ({"period": 1e15, "pulse": 1024}, 100 * 1024 * 0.8),
        ({"period": 1e15, "stop": 5e15}, 4),
        ({"period": 1000, "reward_budget": 8}, 8),
        ({"strength": 1e-9, "reward_budget": 4e7}, 4e7),
    ):
        assert traced_run(Flip(**timetable), 1e17).engine == "leap"
        assert spent(**timetable) == pytest.approx(expected, rel=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("attack", "theta"),
    [
        (Flip(start=2**24 + 1, stop=2**24 + 3), 1.6),
        (Sequence([Flip(start=2**30 + 65, stop=2**30 + 66), Flip(start=1, stop=4)]), 3.2),
    ],
)
def test_a_timetable_is_exact_where_float32_is_not(attack, theta):
    state = start(KEY, ARMS, jc.learners.UCBVIRobust(budget="known"), attack, 2e9, "scan")
    assert state.learner.budget == pytest.approx(theta)


def test_numbers_past_float32_and_float64_are_kept_or_refused():
    assert Flip(stop=2**24 + 1).next_change(jnp.int32(2**24)) < np.inf
    with jax.enable_x64(True):
        assert float(jax.jit(lambda n: Flip(start=n))(2**52 + 2**17 + 1).start) == 2**52 + 2**17 + 1
    with pytest.raises(ValueError, match="start must be in"):
        Flip(start=2**53 + 1)


@pytest.mark.parametrize(
    "other",
    [
        Flip(period=1001),
        Flip(period=1001, transition_budget=1),
        Hide(period=1001, reward_budget=1),
        Sequence([Hide(transition_budget=5), Flip(period=1001)]),
    ],
)
def test_pulses_with_no_short_cycle_are_refused_with_their_count(other):
    with pytest.raises(ValueError, match=r"2e\+10 leaps"):
        traced_run(Together([Flip(period=10), other]), 1e13, river())


@pytest.mark.slow
@pytest.mark.parametrize(
    "other",
    [
        Flip(period=15),
        Flip(period=1001, reward_budget=100),
        Flip(period=1001, stop=1000),
        ObservationFree(period=1001),
        Together([Flip(period=1001), Flip()], reward_budget=100),
        Sequence([Flip(), Flip(period=1001)]),
    ],
)
def test_pulses_that_share_a_cycle_soon_end_or_never_come_are_not_refused(other):
    assert traced_run(Together([Flip(period=10), other]), 1e13, river()).engine == "leap"


@pytest.mark.slow
def test_auto_chooses_alike_however_the_attack_is_traced():
    def run(attack):
        return jc.simulate(KEY, ARMS, FIRST_ARM, attack, episodes=1e6, records=1)

    attacks, engine = [Flip(period=10), Flip()], traced_run(Flip(period=10), 1e6).engine
    stacked = jax.tree.map(lambda *leaves: jnp.array(leaves), *attacks)
    assert jax.eval_shape(run, attacks[0]).engine == engine
    assert jax.eval_shape(jax.vmap(run), stacked).engine == engine
    periods = jnp.array([1, 10])
    assert jax.eval_shape(jax.vmap(lambda n: run(Flip(period=n))), periods).engine == engine


def test_a_sweep_chooses_the_engine_that_simulate_does():
    attack = Flip(period=2, pulse=1)
    chosen = choose_engine("auto", ARMS, jc.learners.UCBVIPhased(), attack, 10**6)
    assert chosen == traced_run(attack, 1e6).engine == "leap"


def test_half_a_trillion_pulses_take_few_leaps():
    learner = FIRST_ARM.replace(length=1e12)
    for budget, corrupted in ((np.inf, 5e11), (8e10, 1e11)):
        attack = Flip(period=2, pulse=1, reward_budget=budget)
        run = run_seeds(ARMS, learner, attack, 1, (1e12 + 1,), "leap")
        assert run.corrupted_episodes[0, 0] == pytest.approx(corrupted, rel=1e-6)
        assert run.state.learner.rewards.sum() == pytest.approx(9e11 - 0.8 * corrupted, rel=1e-5)
        assert run.state.draws < 50


@pytest.mark.slow
def test_leaps_over_many_pulses_play_what_the_scan_engine_does():
    """Rewards are not drawn, so a phase's sums show just which models were played."""
    arms, generator = jc.mdps.bandit([0.9, 0.1], bernoulli=False), np.random.default_rng(0)

    def pulses(kind, **fields):
        period = generator.choice([1, 2, 3, 4, 6, 10, 131])
        start, length = generator.integers(300), generator.choice([900, 2500, np.inf])
        return kind(
            start=start,
            stop=start + length,
            period=period,
            pulse=generator.integers(1, max(period, 2)),
            reward_budget=generator.choice([generator.uniform(0, 900), np.inf]),
            **fields,
        )

    leaps = []
    for _ in range(60):
        stages = dict(zip(("blank", "lure"), generator.integers(500, size=2), strict=True))
        turns = Sequence([pulses(ObservationFree, **stages), pulses(Flip)])
        budget = generator.choice([generator.uniform(0, 3000), np.inf])
        attack = Together([turns, pulses(Flip, strength=0.5)], reward_budget=budget)
        learner, records = FIRST_ARM.replace(length=1500.0), (700, 1501, 3001, 4501, 6001)
        scanned, leapt = (run_seeds(arms, learner, attack, 1, records, e) for e in ("scan", "leap"))
        np.testing.assert_array_equal(leapt.corrupted_episodes, scanned.corrupted_episodes)
        np.testing.assert_allclose(leapt.reward_corruption, scanned.reward_corruption, 1e-5)
        np.testing.assert_allclose(leapt.state.learner.rewards, scanned.state.learner.rewards, 1e-5)
        leaps.append(leapt.state.draws[0] / 2)
    assert np.median(leaps) < 400


@pytest.mark.parametrize("field", ["start", "stop", "period", "pulse", "blank", "lure"])
@pytest.mark.parametrize("number", [5, 10**12 + 1])
def test_a_field_reads_back_as_its_number(field, number):
    attack = ObservationFree(**{"period": 2**50, field: number})
    rebuilt = jax.jit(lambda same: same)(attack)
    for read in (getattr(each, field) for each in (attack, attack.replace(strength=0.5), rebuilt)):
        assert read == number == int(read) == np.asarray(read)
        assert number - 1 < read <= number
        assert read != number + 1
        assert (read + 1, 2 * read, 1 - read, read // 2) == (
            number + 1,
            2 * number,
            1 - number,
            number // 2,
        )
        assert (hash(read), repr(read), f"{read:,}") == (hash(number), str(number), f"{number:,}")


def test_attacks_with_equal_timetables_are_equal_and_are_checked_again():
    assert Flip(start=5) == Flip(start=5.0) != Flip(start=6)
    assert len({Flip(start=5), Flip().replace(start=5)}) == 1
    assert Flip().stop == np.inf
    with pytest.raises(ValueError, match="period must be in"):
        Flip(period=Flip().start)


@pytest.mark.parametrize("name", ["flip", "observation-free", "demote", "flip then hide"])
def test_an_episode_may_be_a_python_integer(name):
    attack = make("adversary", name)
    state = attack.init(KEY, river())
    jax.tree.map(
        np.testing.assert_array_equal, attack.corrupt(state, 0), attack.corrupt(state, jnp.int32(0))
    )


def test_python_integers_are_exact():
    late = Flip(start=10**12 + 1, stop=10**12 + 3)
    state, episodes = late.init(KEY, ARMS), range(10**12, 10**12 + 4)
    assert [float(late.corrupt(state, n).reward_strength) for n in episodes] == [0, 1, 1, 0]
    assert [late.next_change(n) for n in (0, 10**12 + 1)] == [10**12 + 1, 10**12 + 3]


def test_a_users_timetabled_attack_plays_its_stages():
    class Fading(jc.adversaries.Timetabled):
        def target_at(self, state, turn):
            return jc.Corruption(rewards=jnp.array([[0.0, 0.1]]) + jnp.eye(1, 2) * (turn >= 2) / 2)

        def stage_lengths(self):
            return 2, 3

    run = run_seeds(ARMS, FIRST_ARM, Fading(period=10), 1, (15, 1000))
    np.testing.assert_allclose(run.reward_corruption[0], [1.8, 1.8 + 1.2], rtol=1e-6)
