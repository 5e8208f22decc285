"""Extract text from the formats that filings come in: text, HTML, PDF and EDGAR submissions."""

import re
import threading
from dataclasses import dataclass
from pathlib import PurePosixPath

from driftlab.core.errors import DriftlabError
from driftlab.files.text import decode
from driftlab.retrieval.cleaning import clean
from driftlab.retrieval.markup import html_text

_HTML_SUFFIXES = frozenset({".htm", ".html", ".xhtml"})
_HTML_START = re.compile(
    r"\s*(?:<(?:\?xml|!--|xbrl>)[^<]{0,2000}|<!--.{0,2000}?-->\s*){0,8}"
    r"<(?:!doctype html|html|head|body|div|p|font|ix:\w+)[\s>]",
    re.IGNORECASE | re.DOTALL,
)
_SUBMISSION = re.compile(r"^<DOCUMENT>\s*<TYPE>", re.MULTILINE)
_UUENCODED = re.compile(r"\s*(?:<PDF>\s*)?begin \d{3} ")
# EDGAR appends these to a submission: images, and the filing's own figures again as data.
_NON_TEXT_TYPE = re.compile(r"GRAPHIC|ZIP|EXCEL|XML|JSON|PDF|EX-10[014]\.[A-Z]|EX-27")
_SGML_LAYOUT = re.compile(r"</?(?:PAGE|TABLE|CAPTION|S|C|FN)>")
_HEADER_FIELD = re.compile(r"(?:COMPANY CONFORMED NAME|CONFORMED PERIOD OF REPORT):.*")
_PDFIUM_LOCK = threading.Lock()  # PDFium is not thread-safe


@dataclass(frozen=True, slots=True)
class ExtractedText:
    """The text of a file. `parts` holds the main document, and then any exhibits."""

    parts: tuple[str, ...]
    paged: bool = False
    warning: str | None = None


def extract(data: bytes, name: str) -> ExtractedText:
    """Extract a file's text. Its content is sniffed, since EDGAR also serves HTML as .txt."""
    suffix = PurePosixPath(name).suffix.lower()
    if suffix == ".pdf" or data.startswith(b"%PDF-"):
        return _read_pdf(data, name)
    text = decode(data, name).replace("\r\n", "\n").replace("\r", "\n")
    if _SUBMISSION.search(text, 0, 100_000):
        return ExtractedText(_read_submission(text))
    if suffix in _HTML_SUFFIXES or (suffix != ".md" and _HTML_START.match(text)):
        return ExtractedText((clean(html_text(text)),))
    return ExtractedText((clean(_SGML_LAYOUT.sub("", text)),), paged="\f" in text)


def _read_submission(text: str) -> tuple[str, ...]:
    header, *documents = _SUBMISSION.split(text)
    parts = []
    for document in documents:
        body = document.partition("<TEXT>")[2].partition("</TEXT>")[0]
        if _NON_TEXT_TYPE.match(document) or _UUENCODED.match(body):
            continue
        parts.append(html_text(body) if _HTML_START.match(body) else _SGML_LAYOUT.sub("", body))
    if parts:
        parts[0] = "\n".join([*_HEADER_FIELD.findall(header), parts[0]])
    return tuple(map(clean, parts))


def _read_pdf(data: bytes, name: str) -> ExtractedText:
    import pypdfium2

    try:
        with _PDFIUM_LOCK, pypdfium2.PdfDocument(data) as pdf:
            pages = []
            for page in pdf:
                pages.append(page.get_textpage().get_text_range())
                page.close()
    except pypdfium2.PdfiumError as error:
        raise DriftlabError(
            f"{name} cannot be opened as a PDF: {str(error).rstrip('.')}. "
            "Replace it with a whole copy that has no password."
        ) from error
    blank = [str(number) for number, page in enumerate(pages, 1) if not page.strip()]
    if len(blank) == len(pages):
        raise DriftlabError(f"{name} has no text layer. Run OCR on it, or use the HTML filing.")
    # PDFium writes U+FFFE for a hyphen that ends a line.
    text = "\f".join(page.replace("\f", "\n").replace("\ufffe", "-") for page in pages)
    warning = f"{name} has no text on page {', '.join(blank)}. Run OCR on it if those are scans."
    return ExtractedText((clean(text),), paged=True, warning=warning if blank else None)
