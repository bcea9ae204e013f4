"""What a traced function depends on."""

from collections.abc import Callable
from typing import Any

import jax
from jax.extend.core import ClosedJaxpr
from jax.interpreters.partial_eval import dce_jaxpr


def inputs_read(program: ClosedJaxpr) -> list[bool]:
    """For each input, whether any result may depend on its value."""
    return dce_jaxpr(program.jaxpr, True)[1]


def depends_on(function: Callable, argument: Any) -> bool:
    return any(inputs_read(jax.make_jaxpr(function)(argument)))
