"""The errors that users are meant to read."""


class EmberlineError(Exception):
    """Something the user can put right. The message is one line that names the cause and the remedy."""


class DamagedError(EmberlineError):
    """A run, rig or model whose content is not what was written."""
