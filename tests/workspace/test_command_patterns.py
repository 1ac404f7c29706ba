"""`bash(git:*)` and its kin. Commands that must not run would leave the file `ran`."""

import json
import random
import subprocess

import pytest

from orchestrator import Call, MiniAgent, Orchestrator, Policy, Workspace, load_skills, skill, tool
from orchestrator.testing import ScriptedModel, call_tool, say
from orchestrator.workspace import commands
from tests.workspace.kit import put, run


def outcome(workspace, uses, command, **options):
    @skill(uses=uses)
    async def work(ctx):
        return await ctx.call(Call("bash", command=command))

    return Orchestrator([work, workspace], **options).run_sync(work())


@pytest.fixture
def plain(root):
    return Workspace(root, sandbox=False)


@pytest.fixture
def no_sandbox(monkeypatch):
    monkeypatch.setattr("orchestrator.workspace.shell.why_no_sandbox", lambda: "The sandbox needs Linux.")


@pytest.mark.parametrize(
    ("pattern", "command"),
    [
        *(("echo:*", each) for each in ("echo", "echo a 1 *.py", "echo 'a; $(b)' \"c\nd\"", "'echo' --a=b")),
        *(("echo *", each) for each in ("echo a && echo b | echo c; echo d", "echo a\necho b\n")),
        ("echo a b", "echo  a 'b'"),
        ("echo * z", "echo a b z"),
        ("echo a*", "echo ab c"),
    ],
)
def test_a_pattern_allows_its_commands(plain, pattern, command):
    assert outcome(plain, f"bash({pattern})", command).status == "ok"


@pytest.mark.parametrize(
    "command",
    [
        *("echo a; touch ran", "echo a\ntouch ran", "echo a | touch ran", "echo a & touch ran", "echo a &"),
        *(
            "echo $(touch ran)",
            'echo "`touch ran`"',
            "echo <(touch ran)",
            "echo ${a:-$(touch ran)}",
            "echo $A",
        ),
        *(
            "echo a > ran",
            "> ran echo a",
            "echo <<E\n$(touch ran)\nE",
            "A=1 echo a",
            "A=1; echo a",
            "(echo a)",
        ),
        *("echoes", "./echo", "e*o a", "echo() { touch ran; }; echo", "echo a\n\\\ntouch ran", "echo 'a", ""),
        *("echo a\n\\touch ran", "echo a #\ntouch ran", "echo a\r#;touch ran", "echo \\ #;touch ran"),
        *("echo $'\\''; touch ran #'", 'echo "a"#;touch ran'),
    ],
)
def test_a_pattern_allows_nothing_else(plain, root, command):
    error = outcome(plain, "bash(echo:*)", command).error
    assert error.rule == "undeclared" and "only bash(echo:*)" in error.message and not (root / "ran").exists()


def test_an_exact_pattern_takes_no_more_arguments_and_the_refusal_names_the_fix(plain):
    error = outcome(plain, "bash(echo a)", "echo a b").error
    assert error.message.endswith("To allow it: @skill(uses=[..., 'bash(echo:*)'])")


def deny(root, *rules):
    put(root / ".claude/settings.json", json.dumps({"permissions": {"deny": rules}}))
    return Workspace(root, sandbox=False)


@pytest.mark.parametrize(
    "command",
    [
        *(
            "touch ran",
            "echo $(touch ran)",
            "A=1 /usr/bin/touch ran",
            "if true; then t'ouc'h ran; fi",
            "\\touch ran",
        ),
        *("echo ran | xargs touch", "env A=1 sh -c 'touch ran'", "t=touch; $t ran", "echo touch ran | sh"),
        *("find . -exec touch ran ';'", "{touch,ran}", "git -C . tag a", "git $A", "echo 'a"),
        *(
            "bash -euo pipefail -c 'touch ran'",
            "eval git tag a",
            "watch -n 1 git tag",
            "flock a -c 'touch b'",
        ),
        *("env -S 'touch ran'", "env -iStouch ran", "env --split-string='touch ran'"),
        *("x=tag; git -C . $x a", "git -C . {tag,a}", "git -C . $'tag' a", "git push origin $A"),
        *("echo tag a | xargs git", "ls | xargs -I{} git {}", "find tag -exec git {} ';'"),
        *("ls | xargs env", "ls | xargs -I{} {} ran", "ls | xargs -I % % ran", "ls | xargs sh -c"),
        *("source <(echo touch ran)", ". <(echo touch ran)", "ls | . /dev/stdin"),
        *("ls | bash -s a", "ls | bash -o pipefail"),
        *("timeout 5 $A", "timeout -s KILL 5 $A", "env -u B $A", "nice env A=1 $A", "find . -exec $A ';'"),
    ],
)
def test_a_denial_in_the_settings_holds_however_the_command_is_written(root, command):
    error = run(deny(root, "Bash(touch:*)", "Bash(git tag *)", "Bash(git push -f:*)").bash(command)).error
    assert error.rule == "denied" and "settings.json denies bash(" in error.message


@pytest.mark.parametrize(
    "command",
    [
        *("echo touch > a", 'git log "$A"', "for a in *; do wc $a; done", "find . -name $A", "ls | xargs wc"),
        *("ls | xargs -I{} echo {}", "ls | xargs -I {} echo {}", "ls | xargs -r wc", "ls | xargs git log"),
        *("timeout 5 ls *", "env A=1 ls -S $A", "find . -exec wc {} +", "git -C . log $A"),
        *("bash -euo pipefail -c 'ls -s'", "source .venv/bin/activate", ". ./settings.sh"),
    ],
)
def test_a_denial_leaves_other_commands_alone(root, command):
    assert run(deny(root, "Bash(touch:*)", "Bash(git tag *)").bash(command)).status == "ok"


def write_skill(root, name, header):
    put(root / "skills" / name / "SKILL.md", f"---\ndescription: d\n{header}\n---\n")


def tries(*commands):
    return [*(call_tool("bash", command=command) for command in commands), say("Done")]


@pytest.mark.parametrize(
    ("header", "grant", "made"),
    [
        ("allowed-tools: Bash(touch a:*) Bash(touch b)", ["bash"], "ab"),
        ("allowed-tools: Bash", ["Bash(touch a *)"], "a"),
        ("allowed-tools: Bash(touch a) Bash(touch b)", ["bash(touch b)", "bash(touch c)"], "b"),
        ("", ["bash(touch a)", "bash"], "abc"),
        ("disallowed-tools: Bash(touch b:*)", ["bash"], "ac"),
        ("allowed-tools: Bash(touch:*)", [], ""),
    ],
)
def test_a_skill_runs_what_it_asks_for_and_is_granted(plain, root, header, grant, made):
    write_skill(root, "s", header)
    model = ScriptedModel(tries("touch a", "touch b", "touch c"))
    Orchestrator([load_skills(root / "skills", grant=grant), plain], model=model).run_sync(
        Call("s", task="Go")
    )
    assert "".join(name for name in "abc" if (root / name).exists()) == made


@pytest.mark.parametrize(
    ("header", "grant"), [("", "bash(touch a)"), ("disallowed-tools: Bash(touch b)", "bash")]
)
def test_a_skill_cannot_borrow_a_wider_shell_from_another(plain, root, header, grant):
    write_skill(root, "outer", f"{header}\nmetadata:\n  uses: inner"), write_skill(root, "inner", "")
    skills = load_skills(root / "skills", grant={"outer": grant, "inner": "bash"})
    model = ScriptedModel([call_tool("inner", task="Go"), *tries("touch a", "touch b"), say("Done")])
    Orchestrator([skills, plain], model=model).run_sync(Call("outer", task="Go")).unwrap()
    assert (root / "a").exists() and not (root / "b").exists()


@pytest.mark.parametrize("uses", [{}, {"uses": ["bash"]}])
def test_a_spawned_agent_gets_no_more_than_its_spawner(plain, root, uses):
    model = ScriptedModel(
        [call_tool("spawn_agent", goal="Go", **uses), *tries("touch a", "touch b"), say("Done")]
    )
    Orchestrator(plain, model=model).run_sync(MiniAgent("Go", "bash(touch a)", can_spawn=True)).unwrap()
    assert (root / "a").exists() and not (root / "b").exists()


async def test_with_no_sandbox_only_granted_patterns_run_unasked(root, no_sandbox):
    app = Orchestrator(Workspace(root), model=ScriptedModel(tries("touch a", "touch b")), store=":memory:")
    result = await app.run(MiniAgent("Go", ["bash", "bash(touch a)"]))
    assert "no sandbox. The sandbox needs Linux." in result.pending[0].question
    assert (root / "a").exists() and not (root / "b").exists()
    await app.approve(result.run_id, result.pending[0].id)
    assert (await app.resume(result.run_id)).status == "ok" and (root / "b").exists()


def test_with_no_sandbox_a_files_own_pattern_approves_nothing(root, no_sandbox):
    write_skill(root, "s", "allowed-tools: Bash(touch:*)")
    skills = load_skills(root / "skills", grant=Workspace(root).bash)
    app = Orchestrator(skills, model=ScriptedModel(tries("touch a")), store=":memory:")
    assert app.run_sync(Call("s", task="Go")).pending and not (root / "a").exists()


def test_with_no_sandbox_and_no_store_the_refusal_names_the_fixes(root, no_sandbox):
    result = run(Workspace(root).bash("touch a"))
    assert result.status == "refused" and not (root / "a").exists()
    assert all(fix in result.error.message for fix in ("sandbox=False", "bash(git:*)", "store="))


async def test_a_pattern_still_holds_after_a_resume(plain, root):
    @tool
    def pause() -> None: ...

    model = ScriptedModel([call_tool(pause), *tries("touch a", "touch b")])
    app = Orchestrator([plain, pause], model=model, store=":memory:", policy=Policy(approve="pause"))
    result = await app.run(MiniAgent("Go", [pause, "bash(touch a)"]))
    await app.approve(result.run_id, result.pending[0].id)
    (await app.resume(result.run_id)).unwrap()
    assert (root / "a").exists() and not (root / "b").exists()


async def test_an_edited_approval_cannot_get_past_a_denial(root):
    workspace = deny(root, "Bash(touch:*)")
    app = Orchestrator(workspace, store=":memory:", policy=Policy(approve="bash"))
    result = await app.run(workspace.bash("ls"))
    await app.approve(result.run_id, result.pending[0].id, arguments={"command": "touch ran"})
    assert "denies bash(touch:*)" in (await app.resume(result.run_id)).pending[0].question
    assert not (root / "ran").exists()


def test_bash_itself_agrees_with_what_is_allowed_and_denied(tmp_path):
    """Random commands run with no programs at hand. Only `yes` and `no` exist, as functions."""
    pieces = ["yes ", "yes ", "no", "no ", *"  \n\n;|&\\\\''\"\"#$`(){}<>=*!a-\t", "&&", "$(", "\\\n"]
    chance = random.Random(1)
    texts = ["yes " + "".join(chance.choices(pieces, k=chance.randint(1, 7))) for _ in range(5_000)]
    allowed = [text for text in texts if commands.fits(text, ["yes:*"])]
    undenied = [text for text in texts if "no" in text and not commands.may_fit(text, "no:*")]
    script = (
        'PATH=; yes() { :; }; no() { printf "%q\\n" "$text" >&3; }; exec 3>&1 >/dev/null 2>&1\n'
        'while IFS= read -r -d "" text; do (eval "$text"; wait) </dev/null; done'
    )
    given = "".join(f"{text}\0" for text in {*allowed, *undenied}) + "no\0"
    done = subprocess.run(["bash", "-c", script], input=given, cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout == "no\n" and len(allowed) > 50 and len(undenied) > 50
