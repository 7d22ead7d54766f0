"""The error that users see."""


class CreoleMTError(Exception):
    """A problem that the user can fix. The message names the cause and what to do."""
