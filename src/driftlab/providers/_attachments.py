"""Attaches a case's files to a model's request, or refuses those that would not arrive."""

from dataclasses import replace
from pathlib import Path

from driftlab.core.blanks import file_blank
from driftlab.core.errors import DriftlabError
from driftlab.core.records import Case, WireRequest
from driftlab.providers.base import Provider

# The kinds that every vendor takes.
_IMAGE_TYPES = {".png": "png", ".jpg": "jpeg", ".jpeg": "jpeg", ".gif": "gif", ".webp": "webp"}
_MAX_IMAGE_BYTES = 20 * 2**20


def with_images(case: Case, provider: Provider) -> Case:
    """Return the case with its files in its last user message, each as a blank for its base64."""
    if not case.files or provider.subject_kind != "model":
        return case
    if not provider.takes_images:
        raise DriftlabError(
            f"Provider {provider.name} takes no images, so it cannot be sent task.files. Choose "
            "one that does, or read the files in a function with provider=python."
        )
    parts = []
    for file in case.files.values():
        path = Path(file.path)
        if not (kind := _IMAGE_TYPES.get(path.suffix.lower())):
            raise DriftlabError(
                f"Case {case.id} names {path.name}, and a model can be sent only PNG, JPEG, GIF "
                "and WebP images. Convert it, or read it in a function with provider=python."
            )
        if path.stat().st_size > _MAX_IMAGE_BYTES:
            limit = f"the limit of {_MAX_IMAGE_BYTES >> 20} MiB for an image"
            raise DriftlabError(
                f"Case {case.id} names {path.name}, which is over {limit}. Shrink it."
            )
        url = f"data:image/{kind};base64,{file_blank(file.hash)}"
        parts.append({"type": "image_url", "image_url": {"url": url}})
    messages = list(case.messages)
    for at in [at for at, message in enumerate(messages) if message.role == "user"][-1:]:
        content = messages[at].content
        said = content if isinstance(content, list) else [{"type": "text", "text": content}]
        messages[at] = replace(messages[at], content=[*said, *parts])
    return replace(case, messages=tuple(messages))


def require_files_sent(case: Case, request: WireRequest, provider: Provider) -> None:
    for column, file in case.files.items():
        if file_blank(file.hash) not in request.body:
            raise DriftlabError(
                f"Your {provider.subject_kind} would not get the file in the column '{column}' of "
                f"case {case.id}. Have it take `{column}`, or remove that from task.files."
            )
