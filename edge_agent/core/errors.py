"""The one error that is the user's to fix. Any other exception is our mistake."""


class InputError(Exception):
    """Bad input. The message is one line that names the cause and, where it can, the fix."""
