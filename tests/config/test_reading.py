from pathlib import Path

import pytest

from orchestrator.config import ConfigError, read_config

GOOD = 'model = "openai:x"\n\n[limits]\ntimeout = 5\n'
GOOD += '[policy]\ndeny = "bash"\n[agent]\ninstructions = """a\nb"""\n'


def read(text, encoding="utf-8"):
    Path("o.toml").write_bytes(text.encode(encoding))
    return read_config(Path("o.toml"))


@pytest.mark.parametrize("text", [GOOD, "\ufeff" + GOOD, GOOD.replace("\n", "\r\n")])
def test_it_reads_the_same_however_it_was_saved(text):
    config = read(text)
    assert (config.model.name, config.limits.timeout) == ("openai:x", 5)
    assert (config.policy.deny, config.agent.instructions) == (["bash"], "a\nb")


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ('modle = "x"', "o.toml:1: modle: There is no such key. Did you mean 'model'?"),
        ("\n[policy]\ndenny = []", "o.toml:3: policy.denny: There is no such key. Did you mean 'deny'?"),
        ("[Limits]", "Did you mean 'limits'?"),
        (
            '[limits]\nskills = "x"',
            "o.toml:2: limits.skills: There is no such key. This one belongs at the top",
        ),
        ("max_calls = 3", "belongs under [limits]"),
        ('[limits]\ntimeout = 1\nmax_calls = "3"', "o.toml:3: limits.max_calls: Expected `int`, got `str`"),
        ("[limits]\nmax_calls = -1", "o.toml:2: limits.max_calls: "),
        ('[mcp.a]\ntrusted = true\n[mcp."b"]\ntrusted = "yes"', "o.toml:4: mcp.b.trusted: Expected `bool`"),
        ('[mcp.a]\nargs = "-x -y"', "o.toml:2: mcp.a.args: Expected `array`"),
        ("grants = { a = [1] }", "o.toml:1: grants.a: Expected `str`"),
        ("[model]\nwindow = 9", "o.toml:1: model: It needs the key 'name'"),
        ("\nmodel = ", "not valid TOML"),
        ("skills = " + "[" * 5000, "o.toml: "),
    ],
)
def test_a_mistake_is_named_with_its_line(text, said):
    with pytest.raises(ConfigError) as caught:
        read(text)
    assert said in str(caught.value)


@pytest.mark.parametrize(
    "text",
    [
        '[model]\napi_key = "s3cr3t"',
        '[mcp.a.env]\nGH_TOKEN = "s3cr3t"',
        'mcp.a.headers.Authorization = "s3cr3t"',
    ],
)
def test_a_secret_in_the_file_is_refused_and_not_repeated(text):
    with pytest.raises(ConfigError, match="only from the environment") as caught:
        read(text)
    assert "s3cr3t" not in str(caught.value)


def test_another_encoding_is_named():
    with pytest.raises(ConfigError, match="not UTF-8"):
        read(GOOD, "utf-16")


def test_the_manuals_example_is_valid():
    page = (Path(__file__).parents[2] / "docs" / "configuration.md").read_text()
    assert read(page.partition("```toml")[2].partition("```")[0]).mcp["git"].command == "mcp-server-git"
