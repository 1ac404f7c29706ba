import pytest

from orchestrator.report import html_report
from tests.report.browser import chromium, visit


@pytest.fixture
def store(tmp_path):
    return str(tmp_path / "runs.db")


@pytest.fixture
async def report(tmp_path):
    """Opens the report of an app's latest run. The test fails if the browser has any complaint."""
    complaints = []
    async with chromium() as browser:

        async def opened(app, **options):
            [latest, *_] = await app.runs.runs()
            path = tmp_path / "report.html"
            path.write_text(html_report(await app.runs.history(latest.run_id)), encoding="ascii")
            return await visit(browser, path, complaints, **options)

        yield opened
    assert complaints == []
