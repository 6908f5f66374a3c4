"""The errors that davnet raises on purpose. The command line prints them without a traceback."""


class DavnetError(Exception):
    """A failure whose message tells the user what to change."""


class InputError(DavnetError, ValueError):
    """A file, array or setting cannot be used."""


class TrainingDivergedError(DavnetError, ArithmeticError):
    """A loss or gradient stopped being finite."""
