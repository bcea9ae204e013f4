"""What every engine offers."""

import abc
from typing import Any, ClassVar

from jax import Array

from jaxcorrl.attacks.contract import Adversary
from jaxcorrl.engines.arguments import AnyLearner, LearnerState
from jaxcorrl.engines.measures import EpisodeFields, Measures
from jaxcorrl.engines.task import Task, Totals
from jaxcorrl.numerics.wide import Wide
from jaxcorrl.tabular.mdp import MDP
from jaxcorrl.tabular.spec import Spec


class Engine(abc.ABC):
    """A way to play the protocol, written for one seed."""

    name: ClassVar[str]
    state_type: ClassVar[type]
    stops_keep_draws: ClassVar[bool]  # whether extra stops may be added without changing the draws
    plays_each_episode: ClassVar[bool]  # whether its time grows in proportion to the episodes

    @abc.abstractmethod
    def max_episodes(self, horizon: int) -> float:
        """The longest run that it can count."""

    @abc.abstractmethod
    def obstacle(
        self, learner: AnyLearner, adversary: Adversary, measures: Measures | None = None
    ) -> str | None:
        """Why it cannot play these two or give these measures, or None if it can."""

    def model_obstacle(self, mdp: MDP) -> str | None:
        """Why it cannot draw this model's episodes, or None if it can."""
        return None

    def check_length(self, mdp: MDP, adversary: Adversary, episodes: float) -> None:  # noqa: B027
        """Refuse a run within `max_episodes` that this attack puts out of reach."""

    @abc.abstractmethod
    def start(self, task: Task, stream: Array, mdp: MDP, spec: Spec, state: LearnerState) -> Any:
        """The run before its first episode, given the model and the learner's first state."""

    @abc.abstractmethod
    def measuring(self, state: Any, sums: dict[str, Any], latest: EpisodeFields) -> Any:
        """A first state with room for the user's measures, given zeros in their shapes."""

    @abc.abstractmethod
    def advance(self, task: Task, state: Any, records: Wide) -> tuple[Any, Totals]:
        """Play on to each of the records [R] in turn."""
