"""Models and the kernels that work on them, each written for one seed.

Shapes use S states, A actions, H steps, N policies and K slots. Tables are ordered
[step, state, action, next state]. A deterministic policy is an integer array [H, S].
"""
