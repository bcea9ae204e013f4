"""The error that the command reports in one line."""


class InputError(ValueError):
    """Something that the caller passed is wrong. The message is one line that names it."""
