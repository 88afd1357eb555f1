"""The one exception that is shown to users without a traceback."""


class UserError(ValueError):
    """A mistake in a path, a setting or a file. The message names the cause and the remedy."""
