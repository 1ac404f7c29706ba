"""Small files of real formats, put together in code."""

import io
import struct
import zipfile
import zlib
from datetime import timedelta

from orchestrator import File

OFFICE = "application/vnd.openxmlformats-officedocument."
SCHEMAS = "http://schemas.openxmlformats.org"


def png(shade=0, name="shot.png"):
    def chunk(kind, body):
        return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))

    header, rows = struct.pack(">IIBBBBB", 16, 16, 8, 0, 0, 0, 0), (b"\0" + bytes([shade]) * 16) * 16
    chunks = chunk(b"IHDR", header) + chunk(b"IDAT", zlib.compress(rows, 0)) + chunk(b"IEND", b"")
    return File(b"\x89PNG\r\n\x1a\n" + chunks, "image/png", name)


def pdf(*pages, name="report.pdf"):
    kids = " ".join(f"{4 + 2 * number} 0 R" for number in range(len(pages)))
    objects = [
        "<< /Type /Catalog /Pages 2 0 R >>",
        f"<< /Type /Pages /Kids [{kids}] /Count {len(pages)} >>",
        "<< /Type /Font /Subtype /Type1 /BaseFont /Helvetica /Encoding /WinAnsiEncoding >>",
    ]
    for text in pages:
        drawn, fonts = f"BT /F 12 Tf 72 720 Td ({text}) Tj ET", "/Resources << /Font << /F 3 0 R >> >>"
        page = f"/Type /Page /Parent 2 0 R /MediaBox [0 0 612 792] {fonts} /Contents {len(objects) + 2} 0 R"
        objects += f"<< {page} >>", f"<< /Length {len(drawn)} >>\nstream\n{drawn}\nendstream"
    body, index = "%PDF-1.4\n", f"xref\n0 {len(objects) + 1}\n0000000000 65535 f \n"
    for number, each in enumerate(objects, 1):
        index += f"{len(body):010} 00000 n \n"
        body += f"{number} 0 obj\n{each}\nendobj\n"
    end = f"trailer\n<< /Size {len(objects) + 1} /Root 1 0 R >>\nstartxref\n{len(body)}\n%%EOF\n"
    return File((body + index + end).encode("cp1252"), "application/pdf", name)


def _zipped(parts):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        for name, text in parts.items():
            archive.writestr(name, text)
    return data.getvalue()


def _link(kind, target):
    link = (
        f'<Relationship Id="r" Type="{SCHEMAS}/officeDocument/2006/relationships/{kind}" Target="{target}"/>'
    )
    return f'<Relationships xmlns="{SCHEMAS}/package/2006/relationships">{link}</Relationships>'


def docx(*paragraphs):
    body = "".join(f"<w:p><w:r><w:t>{text}</w:t></w:r></w:p>" for text in paragraphs)
    text = f'<w:document xmlns:w="{SCHEMAS}/wordprocessingml/2006/main"><w:body>{body}</w:body></w:document>'
    parts = {"_rels/.rels": _link("officeDocument", "word/document.xml"), "word/document.xml": text}
    return File(_zipped(parts), OFFICE + "wordprocessingml.document", "memo.docx")


def xlsx(*rows):
    def cell(place, value):
        if str(value).startswith("="):
            return f'<c r="{place}"><f>{value[1:]}</f><v/></c>'
        if isinstance(value, timedelta):
            return f'<c r="{place}" s="1"><v>{value / timedelta(days=1)}</v></c>'
        if isinstance(value, str):
            return f'<c r="{place}" t="inlineStr"><is><t>{value}</t></is></c>'
        return f'<c r="{place}"><v>{value}</v></c>'

    cells = "".join(
        f'<row r="{at}">{"".join(cell(f"{chr(65 + n)}{at}", value) for n, value in enumerate(row))}</row>'
        for at, row in enumerate(rows, 1)
    )
    names = f'xmlns="{SCHEMAS}/spreadsheetml/2006/main" xmlns:r="{SCHEMAS}/officeDocument/2006/relationships"'
    formats = '<xf numFmtId="0"/><xf numFmtId="46"/>'
    sheets = '<sheets><sheet name="Sums" sheetId="1" r:id="r"/></sheets>'
    parts = {
        "_rels/.rels": _link("officeDocument", "xl/workbook.xml"),
        "xl/workbook.xml": f"<workbook {names}>{sheets}</workbook>",
        "xl/_rels/workbook.xml.rels": _link("worksheet", "worksheets/sheet1.xml"),
        "xl/styles.xml": f"<styleSheet {names}><cellXfs>{formats}</cellXfs></styleSheet>",
        "xl/worksheets/sheet1.xml": f"<worksheet {names}><sheetData>{cells}</sheetData></worksheet>",
    }
    return File(_zipped(parts), OFFICE + "spreadsheetml.sheet", "sums.xlsx")
