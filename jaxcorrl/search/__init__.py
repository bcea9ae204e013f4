"""Training an attack against a learner."""
