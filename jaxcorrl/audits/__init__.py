"""How much corruption breaks a learner: a search among attacks, played as sweeps."""
