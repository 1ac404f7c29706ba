"""A call that untrusted text may have steered, in the report."""

import pytest

from tests.influence.kit import EVIL, READ, Office, send

pytestmark = pytest.mark.service


async def test_the_report_opens_on_a_held_call_with_its_value_source_and_path(report, store):
    office = Office()
    app = office.app([READ, send(EVIL, cc=["<img src=x>"])], store=store)
    await app.run(office.agent())
    page = await report(app)
    reasons = await page.locator("#details li").all_text_contents()
    assert (
        f"to='{EVIL}' came from 'https://news.example', by way of the result of agent > fetch" in reasons[1]
    )
    assert reasons[2].startswith("cc='<img src=x>' stands in nothing that was received")
