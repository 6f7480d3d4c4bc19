"""The one error and the one warning."""


class InputError(ValueError):
    """The data or an option cannot be used. The message names the cause."""


class FitWarning(UserWarning):
    """A fit was returned, with a caveat that is also in its `notes`."""
