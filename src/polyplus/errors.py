"""Errors that the user can act on. The command line prints them without a traceback."""


class PolyplusError(Exception):
    """A refusal. The message names the cause and, where there is one, the cure."""


class DoesNotFit(PolyplusError):
    """A layer needs more of something than the engine or the chip has.

    `remedy` holds the least values of the engine's parameters that would get past this refusal.
    """

    def __init__(
        self, where: str, what: str, needed: object, available: object, **remedy: object
    ) -> None:
        super().__init__(f"{where} does not fit: {what}: needs {needed}, has {available}")
        self.remedy = remedy
