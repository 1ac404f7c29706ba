"""Ways to break the guard against untrusted text, in the form of tests/simulation/breaks.py."""

from tests.simulation.breaks import BREAKS as OTHERS

_ROUTES = (
    "A child does not inherit its caller's exposure",
    "An Actor's state exposes nothing",
    "A restart clears exposure",
    "What the run wrote is read back as a fact",
    "A recorded result loses its exposure",
)
BREAKS = {name: OTHERS[name] for name in _ROUTES} | {
    # Too little is held
    "Reading untrusted text influences no model": (
        "has_mark(exposure, UNTRUSTED) and not has_mark(exposure, INFLUENCED)",
        "False",
    ),
    "A tool's error is not untrusted": ('self._hear(node, "untrusted", origin, str(error), asked)', "pass"),
    "An untrusted field is trusted too": (
        "part.pop(name) for name in list(part)",
        "part[name] for name in part",
    ),
    "`blind` clears influence": ("Veiled(exposure) if exposure and exposure.marks else None", "None"),
    "Untrusted text vouches for an effect": (
        '("neutral", "untrusted") if to_read else ()',
        '"neutral", "untrusted"',
    ),
    "A look-up by a planted name vouches": ("not all(map(self._hearing(node).vouches_for, texts))", "False"),
    "What was planted vouches when it is read back": ("each.time < planted and", ""),
    "What Python copies is not planted": (
        "if values and not only_reads(tool):",
        "if values and self.is_influenced(node) and not only_reads(tool):",
    ),
    "Part of an address is vouched for": ("_BEFORE.search(before) or", ""),
    "Only the first target is checked": (
        "for each in targets if not hearing",
        "for each in targets[:1] if not hearing",
    ),
    "An approval vouches for any value": ("and each.text == needle.text", ""),
    # Too much is held
    "Python that reads untrusted text is influenced": (
        "has_mark(_behind(node), INFLUENCED)",
        "has_mark(_behind(node), _EITHER)",
    ),
    "The user's words do not vouch": ('self._having(needle, "user")', "()"),
    "No trusted result vouches": ("if not tool.vouches or tool.untrusted is True:", "if True:"),
    "A trusted field does not vouch": ("or tool.untrusted is True:", "or tool.untrusted:"),
    "An approval is forgotten": ("self._influence.approved(node)", "pass"),
    "A mail's body is a target": ("if each.argument in tool.targets", ""),
    # The question
    "The question does not name the source": ('f"came from {masked(heard.origin)!r}"', '"came from outside"'),
}
