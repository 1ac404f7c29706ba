"""Changes to an Office file's XML, without which the converter would give other text than a person sees."""

import io
import re
import zipfile

MAX_UNPACKED_BYTES = 300_000_000

_WORD, _SHEET, _STYLES = r"word/[^/]+\.xml", r"xl/worksheets/[^/]+\.xml", r"xl/styles\.xml"
_REPAIRS = [
    # It drops these marks, so that "5, tab, 100" would read as 5100, and -20 as 20.
    (_WORD, rb"<w:tab\s*/>", rb'<w:t xml:space="preserve"> </w:t>'),
    (_WORD, rb"<w:noBreakHyphen\s*/>", rb"<w:t>-</w:t>"),
    # It shows a duration as a date in 1900. These make it the number of days that the file holds.
    (_STYLES, rb'(<xf [^<>]*?numFmtId=)"46"', rb'\1"0"'),
    (_STYLES, rb'formatCode="[^"\[]*\[[hms]+\][^"]*"', rb'formatCode="General"'),
    # A formula that was never calculated would be an empty cell.
    (
        _SHEET,
        rb'<c (r="\w+")[^<>]*><f>([^<]*)</f>(?:<v\s*/>|<v></v>)?</c>',
        rb'<c \1 t="inlineStr"><is><t>=\2</t></is></c>',
    ),
]


def repaired(data: bytes) -> bytes:
    """Raises whatever `zipfile` does for a damaged file."""
    result = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(data)) as given, zipfile.ZipFile(result, "w") as copy:
        if sum(part.file_size for part in given.infolist()) > MAX_UNPACKED_BYTES:
            raise ValueError(f"it unpacks to more than {MAX_UNPACKED_BYTES:,} bytes")
        for name in dict.fromkeys(given.namelist()):
            content = given.read(name)
            for parts, pattern, replacement in _REPAIRS:
                if re.fullmatch(parts, name):
                    content = re.sub(pattern, replacement, content)
            copy.writestr(name, content)
    return result.getvalue()
