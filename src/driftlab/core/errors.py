"""The errors driftlab raises on purpose. Each message gives the cause and the fix."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


class DriftlabError(Exception):
    """Bad input or usage. The command line prints the message, and exits with `exit_code`."""

    exit_code = 2


class BundleError(DriftlabError):
    """A bundle is damaged."""

    exit_code = 1


class UnfinishedError(DriftlabError):
    """A bundle is still open, so it has no results yet."""

    exit_code = 3


class TrackingError(DriftlabError):
    """MLflow could not be reached, or refused what was logged."""


class ProviderError(DriftlabError):
    """One attempt gave no reply. Unless a subclass says otherwise, its trial fails unretried."""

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


class TransientError(ProviderError):
    """A rate limit, server error, time-out or dropped connection: worth another attempt."""


class RateLimitError(TransientError):
    """A rate limit whose end the server did not state, or only hinted at."""


class UnreachableError(TransientError):
    """No connection could be made, so nothing was sent."""


class FatalProviderError(ProviderError):
    """A wrong key, unknown model, spent quota or rejected parameter: the run stops at once."""


class RejectedRequestError(FatalProviderError):
    """The request itself must change, so a new run can succeed where a resumed one cannot."""


class ReplyNotFoundError(ProviderError):
    """A service's response is not of the kind that the settings describe."""


class PromptTooLongError(RejectedRequestError):
    """One case does not fit the model's context. The run goes on while another case may."""

    CAUSE = "The prompt is too long for the model's context"


@contextmanager
def needs_extra(extra: str, feature: str) -> Iterator[None]:
    """Wrap the imports of an optional dependency, so that its absence is one clear line."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise DriftlabError(
            f"{feature} needs the '{extra}' extra ({error.name} is not installed). "
            + install_hint(extra)
        ) from error


def checkout() -> Path | None:
    """The clone that driftlab runs from, unless it was installed from a wheel."""
    package = Path(__file__).resolve().parents[1]
    return None if (package / "conf").is_dir() else package.parents[1]


def install_hint(extra: str) -> str:
    """The command that adds an extra to this installation."""
    if source := checkout():
        return f'Run: pip install -e "{source}[{extra}]"'
    # pip finds driftlab installed, and adds only what the extra needs.
    return f'Run: pip install "driftlab[{extra}]"'
