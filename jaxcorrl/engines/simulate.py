"""The entry point to the protocol."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxcorrl.attacks.budget.totals import most_corruption
from jaxcorrl.attacks.contract import Adversary
from jaxcorrl.base import checks
from jaxcorrl.base.errors import InputError
from jaxcorrl.base.jax_settings import as_jit_would, entry_point, is_eager, shapes_of
from jaxcorrl.base.pytree import Pytree, static
from jaxcorrl.engines import leap, scan
from jaxcorrl.engines.arguments import (
    MAX_ENTRIES,
    AnyLearner,
    check_key,
    check_players,
    check_was_played,
    in_working_precision,
    stream_from,
    with_strong_types,
    without_derivatives,
)
from jaxcorrl.engines.behaviour import Code
from jaxcorrl.engines.choice import choose_engine, engine_named, engine_of
from jaxcorrl.engines.measures import (
    Episode,
    Functions,
    MeasureFunctions,
    Measures,
    blank_fields,
    check_measures,
)
from jaxcorrl.engines.records import DEFAULT_RECORDS, record_episodes
from jaxcorrl.engines.resuming import Origin, compare_fingerprints, fingerprint
from jaxcorrl.engines.task import Gaps, Task, Totals, adversary_key, learner_key, slots_of
from jaxcorrl.learners.contract import Learner, PhasedLearner
from jaxcorrl.numerics.wide import Wide
from jaxcorrl.tabular.mdp import MDP
from jaxcorrl.tabular.spec import Spec
from jaxcorrl.tabular.successors import WITHHELD, lend

State = scan.ScanState | leap.LeapState


class Run(Pytree):
    """A run's records. Each array has one entry per record, cumulative but for snapshots."""

    episodes: Array  # [R]; int32 if the planned T is below 2^31, or else floats
    regret: Array  # [R], exact, in the clean MDP and the user's reward units
    reward_corruption: Array  # [R], C^r
    transition_corruption: Array  # [R], C^p
    corrupted_episodes: Array  # [R], of the same type as `episodes`
    diagnostics: dict[str, Array]  # each [R, ...]: the learner's, and an attack's `on_target`
    state: State  # after the last record; `state.learner` is the learner's
    engine: str = static()  # "scan" or "leap"
    origin: Origin = static()  # with the fingerprint, it lets `resume` refuse another run
    fingerprint: Array  # of the arrays of the model, learner, adversary and measures
    adversary_kind: str = static(default="blind")  # or "policy" or "step", by what it saw
    measure: str = static(default="worst")  # of C^r and C^p, or "visited"
    sums: dict[str, Any] = dataclasses.field(default_factory=dict)  # each [R, ...], in floats
    snapshots: dict[str, Any] = dataclasses.field(default_factory=dict)  # each [R, ...]
    _samples: Array | None = None  # [R], if the ledger counts them
    _horizon: int = static(default=1)

    @property
    def corrupted_samples(self) -> Array:
        """[R], the steps that the attack changed, as floats.

        With the measure "worst" that is every step of a corrupted episode.
        """
        if self._samples is not None:
            return self._samples
        return self._horizon * self.corrupted_episodes.astype(self.regret.dtype)


@entry_point
def simulate(
    key: Array,
    mdp: MDP,
    learner: Learner | PhasedLearner,
    adversary: Adversary | None = None,
    *,
    episodes: float,
    records: int | Sequence[float] | np.ndarray = DEFAULT_RECORDS,
    engine: str = "auto",
    resume: Run | None = None,
    sums: Functions | None = None,
    snapshots: Functions | None = None,
) -> Run:
    """Play one seed of a learner against an adversary. Use `jit` and `vmap` on it freely.

    Args:
        key: a JAX key, typed or not. The run depends on nothing else that is random.
        mdp: the clean model.
        learner: the algorithm.
        adversary: the attack, if any.
        episodes: the planned length T.
        records: the episodes after which to record, or about how many, log-spaced up to T.
            The run stops at the last record.
        engine: "scan", "leap", or "auto" for the leap engine where it is exact and cheaper.
            It cannot give a measure that reads an episode's `trajectory` or `number`.
        resume: an earlier run of the same model, learner, adversary, measures and `episodes`.
            It carries its own randomness, so `key` is not used. Records that it has passed repeat
            the point at which it stopped.
        sums: functions of an `Episode`, by name, whose values are added up over all episodes.
        snapshots: such functions, whose values are taken in the last episode of each record.
    """
    episodes = checks.whole("episodes", episodes, high=leap.MAX_EPISODES)
    moments = record_episodes(records, episodes)
    adversary = check_players(mdp, learner, adversary, episodes)
    players = as_jit_would(without_derivatives((mdp, learner, adversary)))
    code = Code.of(*players, episodes)
    with code.in_force():
        measures = trace_measures(check_measures(sums, snapshots), *players, episodes)
        measures = without_derivatives(measures)
        _check_size(measures, len(moments))
        if resume is not None:
            engine = _engine_of(resume, engine)
        engine = choose_engine(engine, *players, episodes, measures)
        origin = Origin.of((*players, measures), episodes, code)
        numbers = fingerprint((*players, measures))
        fits: Array | bool = True
        if resume is None:
            state = start(check_key(key), *players, float(episodes), engine, measures)
        else:
            origin.check(resume.origin)
            state = lend(resume.state, WITHHELD)
            _check_fits(state, *players, float(episodes), engine, measures)
            fits, numbers = compare_fingerprints(resume.fingerprint, numbers), resume.fingerprint
        state, totals = advance(*players, state, Wide.of(moments), measures)
        state = with_lists(*players, state) if mdp.layout == "lists" else state
    check_was_played(adversary, totals.reward_corruption, totals.transition_corruption)
    regret, summed = totals.regret, totals.sums
    if fits is not True:
        regret, summed = jax.tree.map(lambda x: jnp.where(fits, x, jnp.nan), (regret, summed))
    whole = jnp.int32 if episodes < 2**31 else mdp.rewards.dtype
    diagnostics = dict(totals.diagnostics)
    samples = diagnostics.pop("corrupted_samples") if adversary.measure == "visited" else None
    return Run(
        episodes=totals.episodes.to(whole),
        regret=regret,
        reward_corruption=totals.reward_corruption,
        transition_corruption=totals.transition_corruption,
        corrupted_episodes=totals.corrupted_episodes.to(whole),
        diagnostics=diagnostics,
        state=state,
        engine=engine,
        origin=origin,
        fingerprint=numbers,
        adversary_kind=adversary.adversary_kind,
        measure=adversary.measure,
        sums=summed,
        snapshots=totals.snapshots,
        _samples=samples,
        _horizon=mdp.horizon,
    )


@functools.partial(jax.jit, static_argnames=("episodes", "engine"))
def start(
    key: Array,
    mdp: MDP,
    learner: AnyLearner,
    adversary: Adversary,
    episodes: float,
    engine: str,
    measures: Measures | None = None,
) -> State:
    """A run's state before its first episode."""
    stream, mdp = stream_from(key), in_working_precision(mdp)
    corruption = functools.partial(most_corruption, adversary_key(stream), mdp, adversary, episodes)
    told = learner.fill_known(mdp.table, mdp.horizon, corruption)
    task = Task.of(stream, mdp, learner, adversary, gaps=Gaps.blank(mdp))
    spec = Spec.of(mdp, episodes).replace(_slots=slots_of(task.mdp))
    first = told.init(learner_key(stream), spec)
    state = lend(engine_named(engine).start(task, stream, mdp, spec, first), WITHHELD)
    if measures is not None:
        latest = measures.read_by_snapshots(blank_fields(mdp))
        state = engine_named(engine).measuring(state, measures.zeros(), latest)
    return with_strong_types(state)


@jax.jit
def advance(
    mdp: MDP,
    learner: AnyLearner,
    adversary: Adversary,
    state: State,
    records: Wide,
    measures: Measures | None = None,
    gaps: Gaps | None = None,
) -> tuple[State, Totals]:
    """Play on to each of the records [R] in turn."""
    task = Task.of(state.stream, in_working_precision(mdp), learner, adversary, measures, gaps)
    return engine_of(state).advance(task, state, records)


@jax.jit
def with_lists(mdp: MDP, learner: AnyLearner, adversary: Adversary, state: State) -> State:
    """A state whose lists of counts have their own next states, so that a caller can read them."""
    return Task.of(state.stream, mdp, learner, adversary, gaps=Gaps.blank(mdp)).readable(state)


def trace_measures(
    asked: MeasureFunctions, mdp: MDP, learner: AnyLearner, adversary: Adversary, episodes: float
) -> Measures | None:
    """The user's measures for a run of these shapes, which are refused if they fail on it."""
    if not asked:
        return None
    any_episode = functools.partial(_any_episode, episodes=float(episodes))
    return Measures.of(asked, shapes_of(any_episode, mdp, learner, adversary))


@functools.partial(jax.jit, static_argnames="episodes")
def _any_episode(mdp: MDP, learner: AnyLearner, adversary: Adversary, episodes: float) -> Episode:
    state = start(jax.random.key(0), mdp, learner, adversary, episodes, "scan")
    task = Task.of(state.stream, in_working_precision(mdp), learner, adversary)
    return task.episode(state.learner, state.adversary, {})


def _check_size(measures: Measures | None, records: int) -> None:
    if measures is not None and (entries := records * measures.size) > MAX_ENTRIES:
        raise InputError(
            f"{records:,} records of these sums and snapshots would have {entries:,} entries, over "
            f"the limit of {MAX_ENTRIES:,}; use fewer records"
        )


def _engine_of(resume: Run, asked: str) -> str:
    if not isinstance(resume, Run):
        raise InputError(f"resume must be a Run, got {type(resume).__name__}; pass the whole run")
    if asked not in ("auto", resume.engine):
        raise InputError(f"resume comes from the {resume.engine} engine, but engine is {asked!r}")
    return resume.engine


def _check_fits(state: State, *arguments: Any) -> None:
    """The arguments are those of `start`, after its key."""
    if is_eager() and state.stream.ndim == 1:
        return  # The origins have matched, and a trace would show the user's methods no values.
    fresh = start.eval_shape(jax.random.key(0), *arguments)
    expected, given = (
        [(leaf.shape, leaf.dtype) for leaf in jax.tree.leaves(tree)] for tree in (fresh, state)
    )
    if expected != given:
        raise InputError(
            "resume does not fit: it must be one seed's state, from the same mdp, learner, "
            "adversary, measures and episodes"
        )
