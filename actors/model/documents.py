"""The text of a file, for a model that cannot take the file itself. Nothing is guessed."""

import re
from collections.abc import Iterator
from typing import Any
from weakref import WeakKeyDictionary

from actors.values.extras import missing_extra
from actors.values.file import OFFICE_TYPES, File, media_type_of

PDF, HTML, MAIL = "application/pdf", "text/html", "message/rfc822"
IMAGES = {"image/png": b"\x89PNG", "image/jpeg": b"\xff\xd8\xff", "image/gif": b"GIF8", "image/webp": b"RIFF"}
"""The formats that every provider with vision takes, and how each begins."""
DOCUMENTS = frozenset({PDF, HTML, *OFFICE_TYPES.values()})
# This makes the library use its full HTML5 parser. Its quick one loses table cells that have no end tag.
_CUSTOM_ELEMENT = "<x-end></x-end>"
_EMBEDDED_IMAGE = re.compile(r"(?<=\]\()data:[^\s)]+")
_HEADERS = "From", "To", "Cc", "Date", "Subject"
UNREAD_ATTACHMENT = re.compile(r"^\[Attachment not read: (.*)\]$", re.MULTILINE)
"""How the text of a mail lists an attachment that has no text, with the reason."""

# Converting takes time, and a conversation is sent again at every turn.
_texts: WeakKeyDictionary[File, str] = WeakKeyDictionary()


class NoText(ValueError):
    """The message names the file, the cause and the fix."""


class NeedsVision(NoText):
    """The file is an image or a scan."""


def label_of(file: File) -> str:
    return repr(file.name) if file.name else f"A file of type {file.media_type}"


def is_image(file: File) -> bool:
    """A provider rejects the whole request for a file that only has an image's name."""
    return file.media_type in IMAGES and file.data.startswith(IMAGES[file.media_type])


def text_of(file: File) -> str:
    """The text of a file. PDF, HTML, Office files and mail are converted, and any other is read as UTF-8.

        text_of(File.read("report.pdf"))

    It blocks, so call it in a sync tool. Converting needs the `documents` extra. Raises a `ValueError` that
    says why a file has no text, as with an image, a scan, a damaged file or another encoding.

    In a spreadsheet, a duration is given in days, and a formula that was never calculated as written.
    """
    if (text := _texts.get(file)) is None:
        if is_image(file):
            raise NeedsVision(f"{label_of(file)} is an image. Use a model that takes images.")
        if file.media_type in IMAGES:
            raise NoText(f"{label_of(file)} does not hold {file.media_type} data. Correct its name or type.")
        read = _mail if file.media_type == MAIL else _converted if file.media_type in DOCUMENTS else _decoded
        text = _texts[file] = read(file)
    return text


def _mail(file: File) -> str:
    from email import message_from_bytes, policy  # slow to import

    try:
        message = message_from_bytes(file.data.removeprefix(b"\xef\xbb\xbf").lstrip(), policy=policy.default)
        return "\n\n".join(filter(None, _mail_parts(message, file.name)))
    except NoText:
        raise
    except Exception as error:  # a parser of other people's files may raise anything
        raise _damaged(file, error) from None


def _mail_parts(part: Any, name: str | None) -> Iterator[str]:
    """Its main headers, its body in one of its forms, and its attachments."""
    yield "\n".join(f"{header}: {part[header]}" for header in _HEADERS if header in part)
    if part.is_multipart():  # so is a mail within a mail
        is_choice = part.get_content_subtype() == "alternative"
        body = part.get_body(("plain", "html")) if is_choice else None
        for inner in part.get_payload() if body is None else [body]:
            yield from _mail_parts(inner, name)
        return
    attached, media_type = part.get_filename(), part.get_content_type()
    is_body = not attached and part.get_content_maintype() == "text"
    data = part.get_payload(decode=True)
    if part.get_content_charset("us-ascii") != "us-ascii":
        data = part.get_content().encode() if part.get_content_maintype() == "text" else data
    if is_body:
        yield text_of(File(data, media_type, name))
        return
    try:
        if attached and media_type == "application/octet-stream":
            media_type = media_type_of(attached)
        text = text_of(File(data, media_type, attached))
        yield f"[Attachment: {attached or media_type}]\n{text}"
    except NoText as error:
        yield f"[Attachment not read: {' '.join(str(error).split())}]"


def _damaged(file: File, error: Exception) -> NoText:
    return NoText(
        f"{label_of(file)} cannot be read ({' '.join(str(error).split())[:200]}). "
        "If it is damaged, has a password or is of another format, save it again."
    )


def _decoded(file: File) -> str:
    try:
        text = file.data.decode("utf-8-sig")
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise NoText(
            f"{label_of(file)} is not UTF-8 text. Save it as that, or as PDF, docx, xlsx, pptx, PNG or JPEG."
        )
    return text.replace("\r\n", "\n")


def _converted(file: File) -> str:
    from actors.model.office_repairs import repaired  # zipfile is slow to import

    try:
        import kreuzberg
    except ImportError:
        raise NoText(missing_extra(f"Reading the text of {label_of(file)}", "documents")) from None
    # By default the library keeps each text on disk, and drops or rewrites what it takes for clutter.
    options = kreuzberg.ExtractionConfig(  # type: ignore[call-arg]  # its stubs lack disable_ocr
        use_cache=False,
        disable_ocr=True,
        enable_quality_processing=False,
        html_options={"preprocessing": {"enabled": False}, "sup_symbol": "^", "sub_symbol": "~"},
        output_format="plain" if file.media_type == PDF else "markdown",
    )
    # It would also guess at the encoding of HTML that is not UTF-8.
    data = (_decoded(file) + _CUSTOM_ELEMENT).encode() if file.media_type == HTML else file.data
    try:
        data = data if file.media_type in (PDF, HTML) else repaired(data)
        text = kreuzberg.extract_bytes_sync(data, file.media_type, options).content
    except Exception as error:  # a parser of other people's files may raise anything
        raise _damaged(file, error) from None
    if file.media_type == PDF and not text.strip():
        raise NeedsVision(f"{label_of(file)} holds no text, as with a scan. Use a model that takes PDFs.")
    return _EMBEDDED_IMAGE.sub("", text).replace("\r\n", "\n")
