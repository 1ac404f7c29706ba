import pytest

from orchestrator import Call, load_skills
from orchestrator.testing import call_tool, say
from tests.skillfiles.kit import play, write_skill


@pytest.mark.parametrize(
    ("body", "task", "read"),
    [
        ("Fix issue $ARGUMENTS.", "123", "Fix issue 123."),
        ("Fix $ARGUMENTS.", "the bug", 'Fix "the bug".'),
        ('grep "$ARGUMENTS"', "the bug", 'grep "the bug"'),
        ("Move src/$0.py from $1 to $ARGUMENTS[2]", "bar React Vue", "Move src/bar.py from React to Vue"),
        ("$1 then $0", "'two words' C:\\x#1", 'C:\\x#1 then "two words"'),
        ("$0 and $1", "don't stop", "don't and stop"),
        ("Not $2, $ARGUMENTS[5] or $100", "a b", "Not $2, $ARGUMENTS[5] or $100"),
        ("Pay $1.50, $1,000 or $1k from $HOME", "a b", "Pay $1.50, $1,000 or $1k from $HOME"),
        (r"\$1 \$ARGUMENTS \$HOME \\$1", "a b", r"$1 $ARGUMENTS \$HOME \\b"),
        ("$issue on <$branch>, not $issues", "7", "7 on <>, not $issues"),
        ("Say $0", "$1 x", "Say $1"),
    ],
)
def test_arguments_are_filled_in(tmp_path, body, task, read):
    write_skill(tmp_path, "a", "arguments: [issue, branch]", body + "|")
    _, model = play(load_skills(tmp_path), Call("a", task=task), say("ok"))
    assert read + "|" in model.requests[0].instructions


@pytest.mark.parametrize(
    ("header", "read"), [("", "print $1"), ("argument-hint: [verb] [noun]", "print the")]
)
def test_a_models_sentence_is_split_only_for_a_skill_that_takes_arguments(tmp_path, header, read):
    write_skill(tmp_path, "boss", "metadata:\n  uses: a")
    write_skill(tmp_path, "a", header, "awk '{print $1}'")
    scripts = {"boss": [call_tool("a", task="Count the rows"), say("ok")], "a": say("ok")}
    _, model = play(load_skills(tmp_path), Call("boss", task="Go"), scripts)
    assert read in model.requests[1].instructions
    assert ("[verb] [noun]" in str(model.requests[0].tools[0])) == bool(header)


@pytest.mark.parametrize("body", ["Diff: !`git diff`", "Log to ${CLAUDE_SESSION_ID}.log"])
def test_what_is_not_filled_in_is_reported(tmp_path, body):
    write_skill(tmp_path, "a", body=body)
    (problem,) = load_skills(tmp_path).problems
    assert "reads it as text" in problem.cause
