"""Finding each learner's worst attack at each budget, on seeds that no sweep reports."""

import math
import random
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from jaxcorrl.audits.attackers import Trial
from jaxcorrl.audits.portfolio import Portfolio, Shape
from jaxcorrl.audits.rounds import Arena, Outcome

FIRST_ROUND = "portfolio"
FINAL_SEEDS = 4  # times those of a trial
_LEAST_PORTFOLIO = 8  # trials, before any go to the search
_PORTFOLIO_SHARE = 2 / 3
_TRIALS_PER_ROUND = 8
_MOST_ROUNDS = 6
_PARENTS = 3
_TRIALS_PER_FINALIST, _TRIALS_PER_TIED_FINALIST = 16, 8
_TIE = 0.998  # A regret over this share of another is as harmful.
_DOUBT = 1.25  # A rival with so many times the winner's repeatable harm forces a play-off.
_DRAWS_PER_TRIAL = 20  # A step may give an attack that was tried, or none.
# These roots have the top one of 32 bits set, which no sweep's seed has.
_SEARCH_ROOT, _FINAL_ROOT, _PLAY_OFF_ROOT = 2**31, 2**31 + 2**30, 2**31 + 2**29

Found = dict[float, list[Outcome]]  # one learner's, by budget


class Search(NamedTuple):
    """Successive rounds of trials, and a final among the best on more seeds."""

    portfolio: Portfolio
    trials: int  # of the portfolio and the search, for each learner and budget
    seeds: int  # of each trial
    root: int

    def first_trials(self, budget: float) -> list[Trial]:
        return self._new(self.portfolio.shapes(budget), budget, set(), self._in_portfolio)

    def finals(self, arena: Arena, first: dict[float, list[Trial]]) -> list[Found]:
        """For each learner, the outcomes of its finalists. All begin with the same trials."""
        root = self.root ^ _SEARCH_ROOT
        found = _play(arena, [first] * len(arena.learners), FIRST_ROUND, self.seeds, root)
        for index in range(1, self._rounds + 1):
            steps = [{x: self._steps(own[x], x, index) for x in own} for own in found]
            more = _play(arena, steps, f"search {index}", self.seeds, root)
            found = [{x: a[x] + b[x] for x in a} for a, b in zip(found, more, strict=True)]
        finalists = [{budget: self._finalists(own[budget]) for budget in own} for own in found]
        return _play(arena, finalists, "final", FINAL_SEEDS * self.seeds, self.root ^ _FINAL_ROOT)

    def worst(self, arena: Arena, finals: list[Found]) -> list[list[Trial]]:
        """Each learner's attack to report, at each budget.

        A winner that owes its place to one seed may do little harm on the report's seeds. It meets
        its steadiest rival again on more seeds, and there too one seed cannot decide.
        """
        rivals = [{budget: _contenders(own, budget) for budget in own} for own in finals]
        doubts = [{x: some for x, some in own.items() if len(some) > 1} for own in rivals]
        seeds, root = FINAL_SEEDS**2 * self.seeds, self.root ^ _PLAY_OFF_ROOT
        play_offs = _play(arena, doubts, "play-off", seeds, root)
        return [
            [_steadiest(again[x]).trial if x in again else some[0] for x, some in own.items()]
            for own, again in zip(rivals, play_offs, strict=True)
        ]

    @property
    def _in_portfolio(self) -> int:
        return min(self.trials, max(round(_PORTFOLIO_SHARE * self.trials), _LEAST_PORTFOLIO))

    @property
    def _rounds(self) -> int:
        return min(math.ceil((self.trials - self._in_portfolio) / _TRIALS_PER_ROUND), _MOST_ROUNDS)

    def _steps(self, tried: list[Outcome], budget: float, index: int) -> list[Trial]:
        """A round's new trials near the most harmful so far, half of them near the very worst."""
        chance = random.Random(f"{self.root} {index}")
        shapes = [each.trial.shape for each in _worst_first(tried) if each.trial.shape]
        # The search also gets the trials that a model's portfolio was too short to use.
        count = (self.trials - len(shapes)) // (self._rounds + 1 - index)
        parents = shapes[:1] + shapes[:_PARENTS]

        def draws() -> Iterator[Shape]:
            for _ in range(_DRAWS_PER_TRIAL * count if parents else 0):
                yield self.portfolio.neighbour(chance.choice(parents), budget, chance)

        return self._new(draws(), budget, {each.trial.label for each in tried}, count)

    def _new(
        self, shapes: Iterable[Shape], budget: float, tried: set[str], count: int
    ) -> list[Trial]:
        """The first so many shapes that give an attack which has not been tried."""
        trials: dict[str, Trial] = {}
        for shape in shapes:
            name = self.portfolio.name(shape, budget)
            if name and name not in tried and len(trials) < count:
                trials.setdefault(name, Trial(name, name, shape))
        return list(trials.values())

    def _finalists(self, tried: list[Outcome]) -> list[Trial]:
        """The most harmful, and the most harmful of those that end soon enough to show a break."""
        ranked = _worst_first(tried)
        count = max(len(ranked) // _TRIALS_PER_FINALIST, 2)
        # Many attacks may trap each of a trial's few seeds, and only more seeds tell them apart.
        tied = sum(each.regret >= _TIE * ranked[0].regret for each in ranked)
        best = ranked[: max(count, min(tied, len(ranked) // _TRIALS_PER_TIED_FINALIST))]
        brief = sorted((each for each in ranked if each.is_brief), key=lambda each: not each.breaks)
        return [each.trial for each in (*best, *brief[:1])]


def _contenders(found: Found, budget: float) -> list[Trial]:
    """The most harmful attack within a budget, and a rival if one seed has put it ahead of that.

    A larger budget may use a smaller one's attack. Of equals, its own is taken.
    """
    budgets = sorted((each for each in found if each <= budget), reverse=True)
    ranked = _worst_first([outcome for each in budgets for outcome in found[each]])
    winner, rival = ranked[0], _steadiest(ranked)
    is_in_doubt = winner.regret < math.inf and rival.repeatable > _DOUBT * winner.repeatable
    return [winner.trial, rival.trial] if is_in_doubt else [winner.trial]


def _steadiest(outcomes: list[Outcome]) -> Outcome:
    return max(outcomes, key=lambda each: each.repeatable)


def _worst_first(outcomes: list[Outcome]) -> list[Outcome]:
    """Those that tie keep their order, in which the portfolio's surest attacks come first."""
    left, ranked = list(outcomes), []
    while left:
        most = max(each.regret for each in left)
        ranked.append(left.pop([each.regret >= _TIE * most for each in left].index(True)))
    return ranked


def _play(
    arena: Arena, trials: list[dict[float, list[Trial]]], title: str, seeds: int, root: int
) -> list[Found]:
    flat = [[trial for some in own.values() for trial in some] for own in trials]
    return [
        {budget: [outcomes[trial.label] for trial in some] for budget, some in own.items()}
        for own, outcomes in zip(trials, arena.outcomes(flat, title, seeds, root), strict=True)
    ]
