import jax
import pytest

import jaxcorrl as jc


class Discount(jc.Pytree):
    rate: float
    steps: int = jc.static(default=2)

    def __post_init__(self):
        if not 0 <= self.rate <= 1:
            raise ValueError("rate must be in [0, 1]")


def test_numbers_are_leaves_and_static_fields_are_structure():
    assert jax.tree.leaves(Discount(0.5)) == [0.5]
    assert jax.tree.structure(Discount(0.5)) == jax.tree.structure(Discount(0.9))
    assert jax.tree.structure(Discount(0.5)) != jax.tree.structure(Discount(0.5, steps=3))


def test_checks_run_for_the_user_and_not_when_jax_rebuilds():
    with pytest.raises(ValueError, match="rate must be"):
        Discount(0.5).replace(rate=2)
    assert jax.tree.map(lambda rate: 4 * rate, Discount(0.5)).rate == 2
