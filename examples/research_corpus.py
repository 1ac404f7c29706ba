"""A small web for research.py. The town, the bridge, the papers and the figures are invented.

Five pages say that the repair cost 48 million euros, but four of them go back to one wire story.
"""

WIRE = """\
KARSHOLM (Northern Wire) - Traffic returned to the harbour crossing on Monday after nineteen months of work.
The repair of the Karsholm bridge cost 48 million euros, the regional roads agency said in a statement.
Crews replaced all of the suspension cables and rebuilt the south pier, which a cargo ship hit in fog.
The ferry that carried commuters during the closure will make its last trip at the end of the month."""

PAGES = {
    "https://wire.example.com/karsholm-bridge": f"Karsholm bridge reopens\n\n{WIRE}",
    # Two syndicated copies
    "https://courier.example.org/news/harbour-crossing": (
        f"The Coast Courier | News | Sport | Weather\n\nHarbour crossing open at last\n\n{WIRE}\n\n"
        "Subscribe for the morning edition."
    ),
    "https://post.example.net/travel/commuters": (
        f"Relief for commuters as the ferry queues end\nBy staff and agencies\n\n{WIRE}\n\n"
        "More in Travel: the winter timetable."
    ),
    # A light rewrite
    "https://digest.example.com/this-week": """\
This week in roads

Traffic came back to the harbour crossing on Monday, following nineteen months of work.
In all, the repair of the Karsholm bridge cost 48 million euros, the regional roads agency said.
Workers replaced all of the suspension cables and rebuilt the south pier, which a freighter hit in fog.
The ferry that carried commuters during the closure makes its final trip at the end of the month.""",
    # An original
    "https://ledger.example.org/invoices": """\
We read the invoices

Under the public records act we obtained every bill that the contractors sent to the town hall.
Our own sum puts the cost of Karsholm's bridge repair at 48 million euros.
Steel was the largest item, followed by night shifts and the hire of a floating crane.""",
    # A dissent
    "https://audit.example.net/reports/karsholm": """\
State audit office: findings

Published totals leave out two claims that were settled in arbitration.
With those included, Karsholm paid a bridge repair cost of 63 million euros.
We recommend that settlements be booked to the project that gave rise to them.""",
}
