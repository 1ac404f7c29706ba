"""What holds for every test."""

import asyncio
import os

import pytest

# No test may export to the developer's own collector, or depend on their settings.
for variable in [name for name in os.environ if name.startswith("OTEL_")]:
    del os.environ[variable]


def pytest_configure(config):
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
