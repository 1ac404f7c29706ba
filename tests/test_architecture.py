"""The tour of the code names only what is there."""

import re
from pathlib import Path

PAGE = Path(__file__).parent.parent / "docs" / "architecture.md"


def test_every_name_is_defined_in_the_file_that_it_links_to():
    links = re.findall(r"\[`([\w.]+)`\]\((\S+?\.py)\)", PAGE.read_text())
    assert links
    for name, path in links:
        source = (PAGE.parent / path).read_text()
        for part in name.split("."):
            assert re.search(rf"\b(def|class) {part}\b", source), f"{name} is not in {path}"
