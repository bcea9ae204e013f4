"""Measuring corruption, capping it at the budgets and recording it, for every engine and attack.

Each measure has a module, `worst` or `visited`, and both keep their accounts in a `ledger`. A
model here is one that has room for the adversary's targets; see `with_room`.
"""
