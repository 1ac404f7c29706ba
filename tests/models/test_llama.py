"""A real model on a real server. It is small: this proves the wire and the counts, not answer quality."""

from typing import Literal

import pytest
from msgspec import Struct

from actors.agent.sizes import message_bound, request_bound
from orchestrator import (
    AssistantMessage,
    Compacted,
    MiniAgent,
    ModelError,
    Orchestrator,
    ProviderModel,
    UserMessage,
    tool,
)
from tests.models.requests import ANSWER, WEATHER, ask, request
from tests.services.llama import WINDOW, llama_server

pytestmark = [pytest.mark.service, pytest.mark.slow]
both_apis = pytest.mark.parametrize("api", ["openai-chat", "anthropic"])
# A model this small calls its tool only if the system prompt has the question too.
REMINDER = 'Root goal (from the user): "What is the weather in Oslo?"'
REPORT = "It rained in the morning, and the wind rose in the afternoon."


class Watched(ProviderModel):
    def __init__(self, api, url):
        super().__init__(f"{api}:smollm2", base_url=url if api == "anthropic" else f"{url}/v1", window=WINDOW)
        self.turns = []

    async def request(self, request, on_text):
        response = await super().request(request, on_text)
        self.turns.append((request, response.usage))
        return response


@pytest.fixture(scope="module")
def url():
    with llama_server() as url:
        yield url


@pytest.fixture
def model(api, url):
    return Watched(api, url)


@both_apis
async def test_a_mini_agent_calls_its_tool_and_is_charged_what_the_server_counted(model):
    asked = []

    @tool(read_only=True)
    def weather(city: str) -> str:
        """The weather in a city."""
        asked.append(city)
        return "Sunny"

    agent = MiniAgent(
        "What is the weather in Oslo?",
        uses=[weather],
        instructions=REMINDER,
        max_turns=2,
        settings={"max_tokens": 100},
    )
    result = await Orchestrator(model=model).run(agent)
    assert asked == ["Oslo"]
    # After the result, a model this small may answer or call the tool again.
    assert result.status == "ok" or result.error.rule == "max_turns"
    assert result.usage.tokens == sum(usage.input + usage.output for _, usage in model.turns)

    (first, first_usage), (second, second_usage) = model.turns
    assert second_usage.input > first_usage.input > 0
    assert second_usage.cache_read > 0
    assert request_bound(first) + model.hidden_tokens(first) >= first_usage.input
    added = second.messages[len(first.messages) :]
    assert first_usage.input + sum(map(message_bound, added)) >= second_usage.input


@both_apis
@pytest.mark.parametrize("tools", [(), (WEATHER,)], ids=["plain", "tools"])
async def test_the_reserved_input_covers_text_that_takes_a_token_for_each_byte(model, tools):
    sent = request(UserMessage("7" * 200), tools=tools, instructions="", max_output_tokens=1)
    usage = (await model.request(sent, lambda text: None)).usage
    assert 200 < usage.input <= request_bound(sent) + model.hidden_tokens(sent)


@pytest.mark.parametrize("api", ["openai-chat", "anthropic", "openai"])
async def test_the_server_stops_at_the_cap_and_the_answer_says_so(model):
    story = UserMessage("Tell a long story")
    response = await ask(model, story, max_output_tokens=5, settings={"max_tokens": 500})
    assert (response.finish, response.usage.output) == ("length", 5)


@pytest.mark.parametrize("api", ["anthropic"])
async def test_the_servers_count_is_the_input_it_then_reports(model):
    assert await model.count_tokens(request()) == (await ask(model, max_output_tokens=1)).usage.input


@pytest.mark.parametrize("api", ["openai"])
async def test_tool_calls_that_lose_their_arguments_point_to_the_chat_api(model):
    with pytest.raises(ModelError, match="Use openai-chat:smollm2"):
        await ask(model, UserMessage("Capital of Norway?"), tools=(WEATHER,), output=ANSWER)


class Capital(Struct):
    city: Literal["Oslo", "Rome"]
    coastal: bool


@pytest.mark.parametrize("api", ["openai-chat"])
async def test_the_servers_json_schema_mode_gives_a_typed_answer_in_one_turn(model):
    agent = MiniAgent("What is the capital of Norway?", output=Capital, settings={"max_tokens": 60})
    assert isinstance((await Orchestrator(model=model).run(agent)).unwrap(), Capital)
    assert len(model.turns) == 1


@both_apis
async def test_the_server_says_how_large_its_window_is(model):
    with pytest.raises(ModelError) as caught:
        await ask(model, UserMessage("7" * (WINDOW + 1)))
    assert (caught.value.too_long, caught.value.window) == (True, WINDOW)


@pytest.mark.parametrize("api", ["openai-chat"])
async def test_a_conversation_is_compacted_and_goes_on(model):
    model.window, history = 600, []
    for day in range(1, 21):
        history += UserMessage(f"What was the weather like on day {day}?"), AssistantMessage(REPORT)
    agent = MiniAgent("Did it rain? Say yes or no.", history=history, settings={"max_tokens": 40})
    async with Orchestrator(model=model).start(agent) as run:
        compactions = [event async for event in run.events() if isinstance(event, Compacted)]
        result = await run.result()
    # A model this small may run on past the cap.
    assert result.status == "ok" or "cut off at 40" in result.error.message
    assert compactions[-1].summary
    last, _ = model.turns[-1]
    assert last.purpose == "turn" and last.messages[-1].text == "Did it rain? Say yes or no."
    assert all(usage.input + usage.output <= 600 for _, usage in model.turns)
    assert result.usage.tokens == sum(usage.input + usage.output for _, usage in model.turns)
