"""An upper bound on the tokens of a file that a model takes as it is.

Providers scale an image down to a fixed number of tiles, and show a PDF's page as its text and an image.
So the bound follows from the number of pictures, not from their bytes.
"""

import re
import zlib
from collections.abc import Iterable
from weakref import WeakKeyDictionary

from actors.model.documents import PDF
from actors.values.file import MAX_FILE_BYTES, File

IMAGE_TOKENS = 6_000
PAGE_TOKENS = IMAGE_TOKENS + 4_000
_PAGE = re.compile(rb"/Type\s*/Page(?![A-Za-z])")
_PACKED_OBJECTS = re.compile(rb"/ObjStm.{0,500}?stream\r?\n", re.DOTALL)
# Where the pages cannot be counted, as in an encrypted PDF, each is taken to be this small.
_SMALL_PAGE_BYTES = 2_000

_pages: WeakKeyDictionary[File, int] = WeakKeyDictionary()


def file_bound(file: File) -> int:
    if file.media_type == PDF:
        return pages_of(file) * PAGE_TOKENS
    return IMAGE_TOKENS if file.media_type.startswith("image/") else len(file.data)


def pictures_in(files: Iterable[File]) -> int:
    return sum(pages_of(file) if file.media_type == PDF else 1 for file in files)


def pages_of(file: File) -> int:
    """At least as many as it has. Counted here, so that sending a PDF needs no extra."""
    if (pages := _pages.get(file)) is None:
        pages = _pages[file] = _count_pages(file.data) or len(file.data) // _SMALL_PAGE_BYTES + 1
    return pages


def _count_pages(data: bytes) -> int:
    count, room = len(_PAGE.findall(data)), MAX_FILE_BYTES
    starts = [found.end() for found in _PACKED_OBJECTS.finditer(data)]
    for start in starts:
        try:
            objects = zlib.decompressobj().decompress(data[start : data.find(b"endstream", start)], room)
        except zlib.error:
            return 0
        if (room := room - len(objects)) <= 0:
            return 0
        count += len(_PAGE.findall(objects))
    return count
