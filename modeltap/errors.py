"""The failure that users can fix."""


class ModeltapError(Exception):
    """Its message is a sentence that names the cause; the command prints it without a traceback."""
