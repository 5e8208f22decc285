"""The errors driftlab raises on purpose. Each message gives the cause and the fix."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any


class DriftlabError(Exception):
    """The base class of driftlab's errors. Raised directly, it means bad input or usage.

    The command line prints the message and exits with `exit_code`.

    Args:
        message: What went wrong and how to fix it, as the one positional argument.

    Example:
        try:
            driftlab.load("runs/missing")
        except DriftlabError as error:
            print(error)
    """

    exit_code = 2


class BundleError(DriftlabError):
    """A bundle is damaged."""

    exit_code = 1


class UnfinishedError(DriftlabError):
    """A bundle is still open, so it has no results yet."""

    exit_code = 3


class TrackingError(DriftlabError):
    """MLflow could not be reached, or rejected the data that was logged."""


class ProviderError(DriftlabError):
    """A call produced no reply. Its trial fails without a retry.

    Raise `TransientError` instead to retry, or `FatalProviderError` to stop the run.

    Args:
        message: What went wrong.
        http_status: The response's status code, if there was a response.
        body: The response's body, which is recorded with the failed attempt.
        retry_after_s: How many seconds the server asked the client to wait before retrying.

    Example:
        raise ProviderError("The response has no text.", http_status=200, body=response.text)
    """

    def __init__(
        self,
        message: str,
        *,
        http_status: int | None = None,
        body: str | None = None,
        retry_after_s: float | None = None,
    ) -> None:
        super().__init__(message)
        self.http_status = http_status
        self.body = body
        self.retry_after_s = retry_after_s
        self.spans: Sequence[Mapping[str, Any]] = ()  # of a function that raised


class TransientError(ProviderError):
    """A failure worth retrying: a rate limit, server error, timeout or dropped connection.

    Args:
        message, http_status, body, retry_after_s: As for `ProviderError`.

    Example:
        raise TransientError("The server is busy.", http_status=503, retry_after_s=5)
    """


class RateLimitError(TransientError):
    """A rate limit for which the server gave no definite retry time."""


class UnreachableError(TransientError):
    """No connection could be made, so nothing was sent."""


class FatalProviderError(ProviderError):
    """A failure that stops the run: a wrong key, unknown model, spent quota or bad parameter.

    Args:
        message, http_status, body: As for `ProviderError`.

    Example:
        raise FatalProviderError("The key was rejected. Check IN_HOUSE_API_KEY.", http_status=401)
    """


class RejectedRequestError(FatalProviderError):
    """The request itself must change, so a new run can succeed where a resumed one cannot."""


class FunctionError(ProviderError):
    """The user's function raised an exception. `body` has its traceback."""


class ReplyNotFoundError(ProviderError):
    """A service's response does not have the shape that the settings describe."""


class PromptTooLongError(RejectedRequestError):
    """One case does not fit the model's context. The run continues while other cases might fit."""

    CAUSE = "The prompt is too long for the model's context"


@contextmanager
def needs_extra(extra: str, feature: str) -> Iterator[None]:
    """Wrap imports of an optional dependency, so that a missing one gives an install hint."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise DriftlabError(
            f"{feature} needs the '{extra}' extra ({error.name} is not installed). "
            + install_hint(extra)
        ) from error


def source_checkout() -> Path | None:
    """Return the source checkout that driftlab runs from, or None if installed from a wheel."""
    package = Path(__file__).resolve().parents[1]
    return None if (package / "conf").is_dir() else package.parents[1]


def install_hint(extra: str) -> str:
    """Return the command that adds an extra to this installation."""
    if source := source_checkout():
        return f'Run: pip install -e "{source}[{extra}]"'
    # pip finds driftlab installed, and adds only what the extra needs.
    return f'Run: pip install "driftlab[{extra}]"'
