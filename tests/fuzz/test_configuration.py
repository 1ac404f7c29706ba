"""orchestrator.toml and .mcp.json are read as their formats say, or refused with the file's name."""

import json
import tomllib

import msgspec
import pytest
from hypothesis import strategies as st

from orchestrator.config import ConfigError, read_config
from orchestrator.mcp.config import read_mcp_json
from tests.fuzz.kit import edited, fuzz, memory_below, soup

TOML = """skills = ["a", "b"]
[model]
name = "openai:gpt-5"
price = { input = 3, output = 1.5 }
[limits]
max_calls = 12
timeout = 0.5
[policy]
indirect.report = ["send_*"]
[mcp.files]
command = "npx"
env = { MODE = "fast" }
trusted = false
"""
JSON = """{"mcpServers": { // ours
 "a": {"command": "npx", "args": ["--key=${A}", 1.5, true], "env": {"B": "${B:-b}"}, "cwd": "."},
 "b": {"type": "http", "url": "https://u:p@example.com/mcp?k=v", "headers": {"X": "y"},}}}
"""
MARKS = (*"[]{}\"'=.,:#\\\n\0-@", "nan", "inf", "true", "null", "1979-05-27", "9" * 5000, "0x" + "f" * 400)
MARKS += ("//", "/*", "*/", "${", ":-", "\\ud800", "\\u0000", ",]", "[[", '"""', "1e999")


@pytest.fixture
def file(tmp_path):
    def file(content):
        (tmp_path / "settings").write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / "settings"

    return file


def within(written, read):
    if isinstance(written, dict):
        return all(within(value, read[key]) for key, value in written.items())
    return read in (written, [written]) or read == tuple(written)


@fuzz(160, edited(TOML, *MARKS))
def test_every_setting_in_the_toml_is_taken_or_the_file_is_refused(file, content):
    try:
        config = read_config(path := file(content))
    except ConfigError as error:
        assert str(error).startswith(str(path))
    else:
        assert within(tomllib.loads(path.read_text("utf-8-sig")), msgspec.to_builtins(config))


HARD_TOML = {
    "dotted key": ("a." * 500_000 + "a = 1", "more than 32 parts"),
    "quoted table": ("[" + '"\\"." . ' * 100_000 + "a]", "more than 32 parts"),
    "deep array": ("a = " + "[" * 500_000, "nested too deeply"),
    "long number": ("a = " + "9" * 5000, "too many digits"),
    "large limit": ("limits.max_calls = 0x" + "f" * 5000, ":1: limits.max_calls: .* too large"),
    "no-break space": ('\nstore =\xa0"a"', "Line 2 holds a no-break space"),
}


@pytest.mark.parametrize(("content", "cause"), HARD_TOML.values(), ids=HARD_TOML)
def test_hard_toml_is_refused_in_little_memory(file, content, cause):
    with memory_below(20), pytest.raises(ConfigError, match=cause):
        read_config(file(content))


@fuzz(160, edited(JSON, *MARKS))
def test_any_mcp_json_gives_servers_that_can_be_shown_and_problems_that_name_it(file, content):
    found = read_mcp_json(path := file(content), {"A": "hunter22"})
    assert all(problem.startswith(str(path)) for problem in found.problems)
    for server in found.servers:
        assert server.summary.isprintable() and not server.trusted
        assert "hunter22" not in server.summary
        assert ("A" in server.address.variables) <= ("hunter22" not in server.address.scrubbed("hunter22"))


GAPS = st.sampled_from(["", "\r\n", '// ", ] /*\n', '/* " // ,] \n*/', "/**/"])
ARGUMENTS = soup("//", "/*", "*/", ",]", ",}", '"', "\\", "\n").filter(
    lambda a: "\0" not in a and "${" not in a
)


@fuzz(60, st.lists(st.tuples(ARGUMENTS, GAPS, GAPS), max_size=3), st.sampled_from(["utf-8-sig", "utf-16"]))
def test_comments_and_last_commas_are_dropped_but_never_from_a_string(file, items, encoding):
    args = "".join(f"{json.dumps(text, ensure_ascii=False)}{before},{after}" for text, before, after in items)
    [server] = read_mcp_json(file(f'{{"a": {{"command": "x", "args": [{args}],}}}}'.encode(encoding))).servers
    assert server.address.args == [text for text, _, _ in items]


@pytest.mark.parametrize(("start", "repeated"), [("${", ":-"), ("", "key="), ("", "://a")])
def test_a_long_argument_is_read_and_shown(file, start, repeated):
    argument = start + repeated * 200_000 + " "
    [server] = read_mcp_json(file(json.dumps({"a": {"command": "x", "args": [argument]}}))).servers
    assert argument in server.summary


HARD_JSON = {
    "deep": ("[" * 500_000, "nested too deeply"),
    "open comments": ("[" + "/* " * 300_000, "not valid JSON"),
    "open string": ('"' + '\\"' * 500_000, "not valid JSON"),
    "variables": (json.dumps({"a": {"command": "${A}" * 200_000}}), "more than 1,000 times"),
}


@pytest.mark.parametrize(("content", "cause"), HARD_JSON.values(), ids=HARD_JSON)
def test_hard_json_is_refused_in_little_memory(file, content, cause):
    with memory_below(40):
        [problem] = read_mcp_json(file(content), {"A": "x" * 1000}).problems
    assert cause in problem
