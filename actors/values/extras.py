"""What to say when an optional dependency is not installed."""


def missing_extra(what: str, extra: str) -> str:
    """The error's text. `what` is the subject of its first sentence, such as "The console"."""
    return (
        f"{what} needs the {extra!r} extra. Install the package again with it.\n"
        f'From a wheel: pip install "FILE.whl[{extra}]"\n'
        f'From a clone: pip install ".[{extra}]"'
    )
