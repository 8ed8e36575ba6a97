"""Why the console does not do what it was asked."""

from http import HTTPStatus


class RefusedError(Exception):
    """Its text is for the operator."""

    def __init__(self, reason: str, status: HTTPStatus = HTTPStatus.CONFLICT) -> None:
        super().__init__(reason)
        self.status = status


def not_found(what: str) -> RefusedError:
    return RefusedError(f"There is no such {what}.", HTTPStatus.NOT_FOUND)
