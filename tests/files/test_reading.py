"""`read_file` on images, PDFs and documents."""

import asyncio
import sys

import pytest

from orchestrator import File, Orchestrator, Workspace
from tests.files.samples import docx, pdf, png, xlsx

PAGE = (
    '<meta charset="windows-1252"><script>hidden()</script><nav>Menu</nav><h1>Café</h1>'
    '<img alt="logo" src="data:image/png;base64,AAAA"><table><tr><td>1<td>2</table>'
)


@pytest.fixture
def read(tmp_path):
    workspace = Workspace(tmp_path)

    async def read(file, **options):
        (tmp_path / file.name).write_bytes(file.data)
        return await Orchestrator([workspace.read_file]).run(workspace.read_file(file.name, **options))

    return read


@pytest.mark.parametrize("file", [png(), png(name="SHOT.PNG"), pdf("One")], ids=repr)
async def test_an_image_or_pdf_is_read_as_a_file(read, file):
    assert (await read(file)).unwrap() == file


async def test_a_pdf_gives_its_text_when_asked_for_text_or_lines(read):
    report = pdf("Café prices rose.", "Second page.")
    assert (await read(report, as_text=True)).unwrap().split() == [
        "Café",
        "prices",
        "rose.",
        "Second",
        "page.",
    ]
    assert (await read(report, limit=1)).unwrap() == "Café prices rose."


async def test_many_pdfs_are_converted_at_once(read):
    results = await asyncio.gather(*(read(pdf(f"No. {n}", name=f"{n}.pdf"), as_text=True) for n in range(20)))
    assert [each.unwrap().strip() for each in results] == [f"No. {n}" for n in range(20)]


async def test_a_word_document_is_read_as_text(read):
    assert (await read(docx("Grüße, 世界", "Bye"))).unwrap().split() == ["Grüße,", "世界", "Bye"]


async def test_a_spreadsheet_keeps_every_digit_and_leading_zero(read):
    text = (await read(xlsx(["id", "sum", "land"], ["007", 1234567.891, "NA"]))).unwrap()
    assert "| 007 | 1234567.891 | NA |" in text


async def test_html_is_source_that_can_be_edited_unless_its_text_is_asked_for(read):
    page = File(PAGE.encode(), "text/html", "page.html")
    assert (await read(page)).unwrap() == PAGE
    text = (await read(page, as_text=True)).unwrap()
    assert all(part in text for part in ("Menu", "# Café", "| 1 | 2 |", "logo"))
    assert not any(part in text for part in ("hidden", "AAAA", "<h1>"))


@pytest.mark.parametrize(
    ("file", "why"),
    [
        (File(PAGE.encode("cp1252"), "text/html", "old.html"), "'old.html' is not UTF-8"),
        (File(PAGE.encode("utf-16-le"), "text/html", "wide.html"), "'wide.html' is not UTF-8"),
        (pdf("", name="scan.pdf"), "'scan.pdf' holds no text"),
        (File(b"plain words", "text/plain", "fake.docx"), "'fake.docx' cannot be read"),
    ],
    ids=["cp1252", "utf-16", "scan", "damaged"],
)
async def test_what_would_be_garbled_is_refused(read, file, why):
    assert why in (await read(file, as_text=True)).error.message


async def test_without_the_extra_the_error_names_it(read, monkeypatch):
    monkeypatch.setitem(sys.modules, "kreuzberg", None)
    assert 'pip install ".[documents]"' in (await read(docx("Unseen"))).error.message
