"""Any SKILL.md loads with what its header says, or is left out with a cause."""

import warnings

import pytest
import yaml
from hypothesis import strategies as st

from orchestrator import SkillFileWarning, load_skills
from tests.fuzz.kit import edited, fuzz, memory_below, soup

MARKS = (
    *":-#&*!|>'\"%@`[]{},?()\\\t\n\r\x85\xa0\u2028",
    *("---\n", ": ", "\n  ", "- ", "&a ", "*a", "!!python/name:os.system ", "<<: ", "\\U99999999", "9" * 400),
)
SAMPLE = """---
name: demo
description: >
  Reviews a report.
allowed-tools: [Read, "Bash(git:*)"]
metadata:
  uses: help*
  max-calls: 12
---
Body
"""
NAMES = st.lists(st.from_regex(r"[a-z]{2}_[a-z.]{1,5}", fullmatch=True), max_size=4, unique=True)


@pytest.fixture
def load(tmp_path):
    (tmp_path / "demo").mkdir()

    def load(content):
        (tmp_path / "demo/SKILL.md").write_bytes(content if isinstance(content, bytes) else content.encode())
        with warnings.catch_warnings(action="ignore", category=SkillFileWarning):
            return load_skills(tmp_path)

    return load


def with_fields(fields):
    return f"---\nname: demo\ndescription: Reviews.\n{fields}\n---\nBody"


@fuzz(160, edited(SAMPLE, *MARKS) | soup(*MARKS).map(with_fields).map(str.encode))
def test_a_file_loads_or_is_left_out_with_a_cause(load, content):
    loaded = load(content)
    assert len(loaded) + len(loaded.left_out) == 1
    assert all(problem.cause and str(problem).isprintable() for problem in loaded.problems)
    assert all(0 < len(skill.description) <= 1024 and "." not in skill.name for skill in loaded)


@fuzz(
    60,
    soup(*MARKS[:-1], "word").filter(str.strip),
    NAMES,
    st.integers(0, 10**9),
    st.booleans(),
    st.fixed_dictionaries(
        {
            "default_style": st.sampled_from([None, '"', "'", "|", ">"]),
            "default_flow_style": st.booleans(),
            "allow_unicode": st.booleans(),
            "line_break": st.sampled_from(["\n", "\r\n"]),
            "width": st.sampled_from([10, 80]),
        }
    ),
)
def test_what_a_yaml_library_writes_is_read_as_it_reads_it(load, description, tools, calls, hidden, style):
    fields = {"description": description, "allowed-tools": tools, "disable-model-invocation": hidden}
    header = yaml.safe_dump(fields | {"metadata": {"max-calls": calls}}, **style)
    [skill] = load(f"---\n{header}---\nBody")
    assert skill.description == yaml.safe_load(header)["description"].strip()
    assert (skill.requests, skill.limits.max_calls) == (tuple(tools), calls)
    assert (skill.model_invocable, skill.body) == (not hidden, "Body")


@fuzz(80, soup(*MARKS, "word"))
def test_no_broken_description_silently_takes_away_the_list_of_tools(load, description):
    header = f"description: a{description}\nallowed-tools: my_tool\n"
    loaded = load(f"---\n{header}---\n")
    assert [skill.requests for skill in loaded] in ([], [("my_tool",)]) or "---" in description


def laughs(levels, each):
    return "a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * each}]\n" for n in range(levels))


LARGE = {
    "alias bomb": (laughs(9, 9), "aliases"),
    "few aliases": (laughs(10, 2), None),
    "alias cycle": ("metadata: &a {other: *a}", None),
    "deep lists": ("a: " + "[" * 500 + "]" * 500, "levels"),
    "deep dashes": ("a:\n" + "- " * 30_000, "levels"),
    "long header": ("a: " + "x" * 900_000, "longer than"),
    "spaces": ("allowed-tools: a" + " " * 63_000 + "b", None),
    "open brackets": ("allowed-tools: a" + "(" * 63_000, None),
    "long glob": ("metadata:\n  uses: a" + "[" * 63_000, None),
    "long number": ("metadata:\n  max-tokens: " + "9" * 400, None),
    "merge key": ("base: &base {allowed-tools: Read}\n<<: *base", "Write them out"),
    "both ways": ("disable-model-invocation: true\ndisable_model_invocation: false", "twice"),
    "swallowed": ("license: a: b\n  disable-model-invocation: true", "not valid YAML"),
    "no-break space": (
        "allowed-tools:\xa0Read\nlicense: MIT",
        "SKILL.md:4: The header is not valid YAML, and holds",
    ),
}


@pytest.mark.parametrize(("fields", "cause"), LARGE.values(), ids=LARGE)
def test_a_hard_header_is_loaded_or_refused_in_little_memory(load, fields, cause):
    with memory_below(20):
        loaded = load(with_fields(fields))
    assert cause in str(loaded.left_out[0]) if cause else len(loaded) == 1


@pytest.mark.parametrize(("word", "warned"), [("1", False), ("ture", True), ("[true]", True)])
def test_an_unclear_word_keeps_the_skill_from_models(load, word, warned):
    loaded = load(with_fields(f"disable-model-invocation: {word}"))
    assert (loaded["demo"].model_invocable, bool(loaded.problems)) == (False, warned)
