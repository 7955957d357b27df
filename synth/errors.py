"""Expected errors. The command line prints their message without a traceback."""


class SynthError(Exception):
    """A command failed. The message gives the location, the cause and the remedy."""

    exit_status = 1


class InputError(SynthError):
    """A file, option or setting from the user is invalid."""

    exit_status = 2
