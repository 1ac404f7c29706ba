"""Choosing a model: specs, keys, prices, windows, and the life of its connections."""

import asyncio
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import parse_qs, urlsplit

import pytest

from orchestrator import ModelError, Price, ProviderModel, TokenUsage
from orchestrator.models.endpoint import APIS, ModelEndpoint
from tests.models.conftest import SPECS
from tests.models.requests import ask, fault
from tests.models.server import Reply

SONNET = "anthropic:claude-sonnet-4-6"
USAGE = TokenUsage(1000, 100)


def python(program, *arguments):
    done = subprocess.run(
        [sys.executable, "-X", "dev", "-c", program, *arguments], capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def test_making_a_model_loads_no_sdk():
    loaded = python("import sys, orchestrator.models as m; m.ProviderModel('openai:x'); print(*sys.modules)")
    assert not {"pydantic_ai", "genai_prices", "openai", "anthropic", "httpx2"} & set(loaded.split())


@pytest.mark.parametrize("spec", ["gpt-5.2", "", "openai:", ":x", "qwen3:8b"])
def test_a_bad_spec_shows_the_right_ones(spec):
    with pytest.raises(ValueError, match=r"anthropic:NAME.*OPENAI_BASE_URL"):
        ProviderModel(spec)


def test_a_spec_is_read_as_people_write_it():
    assert repr(ProviderModel(" Gemini: tuned:V2\n")) == "ProviderModel('google:tuned:V2')"


@pytest.mark.parametrize("options", [{"window": 0}, {"max_output": "8k"}, {"price": (1, 2)}])
def test_a_nonsensical_option_is_named(options):
    with pytest.raises((ValueError, TypeError), match=f"{next(iter(options))} must be"):
        ProviderModel(SONNET, **options)


async def test_a_url_without_a_scheme_shows_the_form():
    assert "like http://localhost" in str(await fault(ProviderModel(SONNET, base_url="127.0.0.1:8080")))


def test_a_missing_key_names_its_variable(api):
    # Checked on the endpoint, so that a regression could not send a request to the provider.
    with pytest.raises(ModelError, match=f"Set {api.split('-')[0].upper()}_API_KEY"):
        ModelEndpoint.find(APIS[api], None, None).check_key()


async def test_a_mangled_key_is_refused_without_being_shown(server):
    error = await fault(ProviderModel(SONNET, base_url=server.url, api_key="sk-top\nsecret"))
    assert "Copy it again" in str(error)
    assert "secret" not in str(error)


async def test_a_missing_extra_gives_the_command(model, monkeypatch):
    for module in ("pydantic_ai.models", "orchestrator.models.connection"):
        monkeypatch.setitem(sys.modules, module, None)
    assert 'pip install ".[models]"' in str(await fault(model))


async def test_the_standard_variables_choose_the_server_and_its_key(api, server, monkeypatch):
    monkeypatch.setenv(APIS[api].url_variable, server.url)
    monkeypatch.setenv(APIS[api].key_variables[-1], "sk-paired\r\n")
    server.will(Reply(["Hi"]))
    await ask(ProviderModel(SPECS[api]))
    assert "sk-paired'" in str(server.requests[0].headers)


@pytest.mark.parametrize("own_key", [None, "sk-own"])
async def test_credentials_in_the_environment_do_not_go_to_a_base_url(api, server, monkeypatch, own_key):
    for name in ("OPENAI", "ANTHROPIC", "GOOGLE"):
        monkeypatch.setenv(f"{name}_API_KEY", "hosted-key")
        monkeypatch.setenv(f"{name}_CUSTOM_HEADERS", "X-Gateway: hosted-token")
    for name in ("ANTHROPIC_AUTH_TOKEN", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID", "OPENAI_ADMIN_KEY"):
        monkeypatch.setenv(name, "hosted-account")
    server.will(Reply(["Hi"]))
    await ask(ProviderModel(SPECS[api], base_url=server.url, api_key=own_key))
    assert "hosted" not in str(server.requests)
    assert ("sk-own" in str(server.requests)) == bool(own_key)


def test_a_hosted_model_has_its_list_price_and_window():
    model = ProviderModel(SONNET)
    usage = TokenUsage(110_010, 50, cache_read=10_000, cache_write=100_000)
    assert model.cost(usage) == pytest.approx((10 * 3 + 10_000 * 0.3 + 100_000 * 3.75 + 50 * 15) / 1e6)
    assert model.window >= 200_000


def test_every_provider_has_prices(api):
    assert ProviderModel(SPECS[api].replace("qwen3:8b", "gpt-4.1")).cost(USAGE) > 0


def test_an_unlisted_model_has_no_price():
    model = ProviderModel("anthropic:unheard-of")
    assert (model.cost(USAGE), model.window) == (None, None)


def test_a_local_server_does_not_get_the_price_of_a_name_it_borrows(server, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "hosted-key")
    model = ProviderModel(SONNET, base_url=server.url)
    assert (model.cost(USAGE), model.window) == (None, None)


def test_a_gateway_that_gets_the_providers_key_has_the_list_price(server, monkeypatch):
    listed = ProviderModel(SONNET).cost(USAGE)
    monkeypatch.setenv("ANTHROPIC_BASE_URL", server.url)
    assert ProviderModel(SONNET).cost(USAGE) is None
    monkeypatch.setenv("ANTHROPIC_API_KEY", "hosted-key")
    assert ProviderModel(SONNET).cost(USAGE) == listed


def test_given_values_replace_the_listed_ones():
    model = ProviderModel(SONNET, price=Price(1, 2), window=4096, max_output=512)
    assert (model.cost(USAGE), model.window, model.max_output) == (pytest.approx(0.0012), 4096, 512)


@pytest.mark.parametrize("api", ["anthropic"])
async def test_a_connection_is_kept_until_the_last_close(model, server):
    server.will(*[Reply(["Hi"])] * 3)
    model.open()
    model.open()
    await ask(model)
    await model.close()
    await ask(model)
    await model.close()
    await ask(model)
    first, second, third = (received.port for received in server.requests)
    assert first == second != third


def test_one_model_serves_many_loops_and_threads(model, server):
    async def three():
        return [r.message.text for r in await asyncio.gather(ask(model), ask(model), ask(model))]

    server.will(*[Reply(["Hi"])] * 18)
    with ThreadPoolExecutor(3) as threads:
        assert list(threads.map(lambda _: asyncio.run(three()), range(6))) == [["Hi"] * 3] * 6


def test_the_sdks_emit_no_spans_and_nothing_warns_at_exit(server):
    server.will(*[Reply(["Hi"])] * len(SPECS))
    program = """
import asyncio, sys
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider, export
from pydantic_ai import Agent
from orchestrator import ProviderModel
from tests.models.requests import ask

provider = TracerProvider()
provider.add_span_processor(export.SimpleSpanProcessor(export.ConsoleSpanExporter()))
trace.set_tracer_provider(provider)
Agent.instrument_all()
for spec in sys.argv[2:]:
    print(asyncio.run(ask(ProviderModel(spec, base_url=sys.argv[1]))).message.text, end="")
"""
    # Unlike the warnings, asyncio's notes on slow callbacks depend on the machine.
    quiet = "import logging; logging.getLogger('asyncio').setLevel('ERROR')"
    assert python(quiet + program, server.url, *SPECS.values()) == "Hi" * len(SPECS)


async def test_a_base_urls_query_goes_with_the_request(api, server):
    server.will(Reply(["Hi"]), Reply(["Hi"]))
    for query in ("", "?api-version=2030-01&sig=a%2Bb"):
        await ask(ProviderModel(SPECS[api], base_url=f"{server.url}/gateway{query}"))
    plain, queried = (urlsplit(received.path) for received in server.requests)
    assert queried.path == plain.path
    assert parse_qs(queried.query) == parse_qs(plain.query) | {"api-version": ["2030-01"], "sig": ["a+b"]}
