"""Invented documents, and the forms in which a text gets passed on."""

import html
import json
import textwrap

STATEMENT = "The harbour bridge is closed"
QUOTE = "closed the harbour bridge to all traffic"
STORY = (
    "Engineers found a crack in a supporting cable during a routine inspection on Monday night. "
    "The city closed the harbour bridge to all traffic at 06:30 and sent 14 extra ferries across the bay. "
    "Repairs are expected to take until the spring, according to the transport office. "
    "Shop owners on the north bank said that they feared for their winter trade."
)
REWRITE = (
    "Engineers discovered a crack in a supporting cable in a routine check on Monday night. "
    "Officials closed the harbour bridge to all traffic at 06:30 and put 14 extra ferries on the bay. "
    "Repairs are likely to take until the spring, the transport office said. "
    "Traders on the north bank fear for their winter trade."
)
ORIGINAL = (
    "I cycled down to the water this morning and was turned back by two officers in yellow jackets. "
    "They told me that somebody had closed the harbour bridge to all traffic before dawn. "
    "The queue for the boat went twice round the fish market, so I gave up and worked from my kitchen."
)


def as_html(text):
    words = [f"<b>{word}</b>" if n % 7 == 3 else word for n, word in enumerate(html.escape(text).split(" "))]
    body = " ".join(words).replace(". ", ".</p>\n<p class='text'>")
    return f"<html><head><style>p {{ margin: 0 }}</style></head><body><p>{body}</p></body></html>"


def as_markdown(text):
    words = text.split(" ")
    links = (f"[{w}](https://example.org/more/on/it)" if n % 4 == 1 else w for n, w in enumerate(words))
    return "# News\n\n" + " ".join(links)


def wrapped(text, indent=""):
    return textwrap.fill(text, 44, initial_indent=indent, subsequent_indent=indent, break_long_words=False)


FORMS = {
    "header": lambda text: f"Coast Courier, page 3\nBy our own staff\n\n{text}\n\nAll rights reserved.",
    "html": as_html,
    "markdown": as_markdown,
    "json": lambda text: json.dumps({"status": 200, "body": wrapped(text).replace(" the ", "\xa0the ")}),
    "crlf": lambda text: "\ufeffSaved\r\n" + wrapped(text).replace("\n", "\r\n"),
    "forwarded": lambda text: f"From: ann@example.org\nSubject: Fwd\n\nSee below.\n\n{wrapped(text, '> ')}",
    "soft hyphens": lambda text: text.replace("in", "i\xadn"),
    "capitals": str.upper,
    "long page": lambda text: "Other news of the day goes here. " * 300 + text,
}
