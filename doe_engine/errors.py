"""The errors that a user's mistake raises."""


class DoeError(Exception):
    """A mistake whose message names the value and the fix."""
