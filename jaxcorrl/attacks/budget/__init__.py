"""Measuring corruption, capping it at the budgets and booking it, for every engine and adversary.

A model here is one that has room for the adversary's targets; see `with_room`.
"""

from jaxcorrl.attacks.budget.ledger import book, book_many, empty_ledger, spent
from jaxcorrl.attacks.budget.visited import arm, cap_model, cap_step, costs_of, nothing_paid
from jaxcorrl.attacks.budget.worst import (
    Capped,
    cap,
    combine,
    cost,
    keep,
    most_corruption,
    restore,
    target_shapes,
)

__all__ = [
    "Capped",
    "arm",
    "book",
    "book_many",
    "cap",
    "cap_model",
    "cap_step",
    "combine",
    "cost",
    "costs_of",
    "empty_ledger",
    "keep",
    "most_corruption",
    "nothing_paid",
    "restore",
    "spent",
    "target_shapes",
]
