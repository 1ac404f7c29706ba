import os
import tracemalloc
from contextlib import contextmanager

from hypothesis import HealthCheck, given, seed, settings
from hypothesis import strategies as st

SCALE, SEED = float(os.environ.get("FUZZ_SCALE", 1)), int(os.environ.get("FUZZ_SEED", 0))
ANY_TEXT = st.text(st.characters() | st.sampled_from(":%.*{}\0\n\ud800\udc80"), max_size=8)


def fuzz(examples, *strategies):
    chosen = settings(
        max_examples=int(examples * SCALE),
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )
    return lambda test: seed(SEED)(chosen(given(*strategies)(test)))


def soup(*tokens, most=12):
    """Text that is mostly a format's own marks, which chance alone would seldom put together."""
    pieces = st.sampled_from(tokens)
    return st.lists(st.one_of(pieces, pieces, pieces, st.characters(codec="utf-8")), max_size=most).map(
        "".join
    )


def edited(sample, *tokens):
    """The sample's bytes, with up to four stretches replaced."""
    new = soup(*tokens, most=3).map(str.encode) | st.binary(max_size=1)
    edit = st.tuples(st.sampled_from(range(len(sample))), st.integers(0, 12), new)

    def apply(edits):
        data = sample.encode()
        for at, length, piece in edits:
            data = data[:at] + piece + data[at + length :]
        return data

    return st.lists(edit, min_size=1, max_size=4).map(apply)


@contextmanager
def memory_below(megabytes):
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] < megabytes * 2**20
    finally:
        tracemalloc.stop()
