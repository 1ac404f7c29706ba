"""What holds for every test."""

import asyncio
import atexit
import gc
import os
import shutil
import signal
import sys
import tempfile
from pathlib import Path

import pytest

from tests.cli import fork_server

# No test may export to the developer's own collector, or depend on their settings.
for variable in [name for name in os.environ if name.startswith("OTEL_")]:
    del os.environ[variable]

# Nor may one find the developer's own skills. Tools such as uv keep their caches and settings.
for variable, folder in {"CACHE": ".cache", "CONFIG": ".config", "DATA": ".local/share"}.items():
    os.environ.setdefault(f"XDG_{variable}_HOME", str(Path.home() / folder))
os.environ["HOME"] = tempfile.mkdtemp(prefix="home-")
atexit.register(shutil.rmtree, os.environ["HOME"], ignore_errors=True)

# Hundreds of tests start a process, which would otherwise compile every import again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.dont_write_bytecode = False

# Under `nohup` or `&`, the processes that tests stop would inherit that these signals are ignored.
# A handler that does nothing is not inherited.
for number in signal.SIGHUP, signal.SIGINT:
    if signal.getsignal(number) == signal.SIG_IGN:
        signal.signal(number, lambda *_: None)


def pytest_addoption(parser):
    parser.addoption(
        "--thorough",
        action="store_true",
        help="as in CI: run the slow tests too, and start every command in a new interpreter",
    )


def names_only_files(config):
    return all(Path(config.invocation_params.dir, word.partition("::")[0]).is_file() for word in config.args)


def pytest_xdist_auto_num_workers(config):
    """None for single files. Otherwise two for each core, because many tests wait for a server."""
    return 0 if names_only_files(config) else min(2 * (os.cpu_count() or 1), 8)


def pytest_collection_modifyitems(config, items):
    """A slow test runs with `--thorough`, with `-m`, or when its file is named."""
    if not (config.option.thorough or config.option.markexpr or names_only_files(config)):
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("slow")])
        items[:] = [item for item in items if not item.get_closest_marker("slow")]


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Keeps the garbage collector from walking through all the imported SDKs, now and during the tests."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.collect()
        gc.freeze()
        gc.enable()


def pytest_configure(config):
    fork_server.enabled = not config.option.thorough
    config.addinivalue_line("markers", "slow: a long drill or a real model, left to `pytest --thorough`")
    config.addinivalue_line("markers", "cel: needs the `cel` extra, which has no build for Python 3.15")
    config.addinivalue_line("markers", "service: starts a real program from .ci/install-services")
    config.addinivalue_line(
        "markers",
        "boundary(*names): what an authorisation test really crosses: "
        "api, preloaded_store, injected_identity or real_provider",
    )
    # Otherwise looptime, looking for a loop in the first sync test, makes one that nobody closes.
    asyncio.set_event_loop(None)


def fail_if_skipped_in_ci(report):
    if report.skipped and not hasattr(report, "wasxfail") and os.environ.get("CI") == "true":
        report.outcome = "failed"
        report.longrepr = f"Nothing may be skipped in CI. {report.longrepr[-1]}"
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    return fail_if_skipped_in_ci((yield))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report():
    return fail_if_skipped_in_ci((yield))
