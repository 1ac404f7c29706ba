"""The shell in the real bubblewrap, on files and a server that each test makes."""

import os
import socket
import subprocess
import sys

import pytest

from orchestrator import Orchestrator, Sandbox, Workspace, load_skills
from tests.services.process import require_sandbox
from tests.workspace.kit import put, run


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    require_sandbox()
    put(tmp_path / "home/.gitconfig", "[user]\nname = Ada\nemail = ada@example.com\n")
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    return tmp_path / "home"


def sh(where, command, **options):
    return run(
        (where if isinstance(where, Workspace) else Workspace(where, **options)).bash(command)
    ).unwrap()


def git(folder, *words):
    return subprocess.run(["git", *words], cwd=folder, check=True, capture_output=True, text=True).stdout


@pytest.fixture
def repository(root):
    put(root / "src/a.py", "print(1)\n")
    git(root, "init", "-q")
    git(root, "add", "-A")
    git(root, "commit", "-qm", "First")
    return root


def test_it_writes_only_in_the_working_folder_and_a_temporary_one(root, home):
    outside = put(root.parent / "outside.txt", "mine")
    output = sh(root, "echo a > in; echo b > $TMPDIR/t; cat /tmp/t; echo c > ../outside.txt; echo d > ~/new")
    assert output.startswith("b\n") and (root / "in").read_text() == "a\n"
    assert outside.read_text() == "mine" and not (home / "new").exists()


def test_the_network_is_there_only_when_configured(root):
    with socket.create_server(("127.0.0.1", 0)) as server:
        connect = f"echo > /dev/tcp/127.0.0.1/{server.getsockname()[1]} && echo reached"
        assert "Connection refused" in sh(root, connect)
        assert sh(root, connect, sandbox=Sandbox(network=True)) == "reached\n"


def test_it_reads_git_and_ignored_files_but_nothing_private(repository, home):
    private = [".env", "deep/er/key.PEM", ".aws/config", "data/a.csv", "notes/x.private", "config/dev"]
    for name in [*private, "orchestrator.toml", ".orchestrator/runs.db", ".claude/settings.local.json"]:
        put(repository / name, '{"SECRET": 1}')
    (repository / ".env.local").symlink_to("config/dev")
    put(home / ".ssh/id_ed25519"), put(home / "Documents/tax.txt"), put(home / ".config/git/credentials")
    put(repository / ".gitignore", "build\n"), put(repository / "build/log", "built\n")
    output = sh(repository, "cat .git/HEAD build/log; grep -R SECRET . ~", protect=["data", "*.private"])
    assert output.startswith("ref: refs/heads/") and "built" in output and "SECRET" not in output


@pytest.mark.parametrize("place", ["node_modules/x", ".venv", "env/lib/site-packages/x", "a/__pycache__"])
def test_secrets_among_installed_packages_are_hidden_but_certificates_are_not(root, place):
    for name in ".env", "deep/.npmrc", ".aws/config", "token.json", "a.private":
        put(root / place / name)
    put(root / place / "server.pem", "-----BEGIN RSA PRIVATE KEY-----\nSECRET")
    put(root / place / "cacert.pem", "-----BEGIN CERTIFICATE-----\nopen\n")
    put(root / place / "kubeconfig/__init__.py", "open\n")
    assert sh(root, "grep -rh -e SECRET -e open .", protect="*.private") == "open\nopen\n"


@pytest.mark.parametrize("glob", ["*.{csv,db}", "data/**", "**/data", "d*/A.csv"])
def test_each_kind_of_glob_hides_its_files(root, glob):
    put(root / "data/a.csv"), put(root / "b.txt", "open")
    assert sh(root, "grep -rh -e SECRET -e open .", protect=glob) == "open\n"


def test_the_store_is_hidden_and_keeps_working(root):
    workspace = Workspace(root)
    app = Orchestrator(workspace, store=root / "runs.db")
    assert "SQLite" not in app.run_sync(workspace.bash("head -c 20 runs.db; rm runs.db*")).unwrap()
    assert app.run_sync(workspace.bash("echo on")).unwrap() == "on\n"


def test_a_protected_file_cannot_be_moved_into_view(root):
    put(root / "data/private/a.txt"), put(root / "data/open.txt", "open")
    workspace = Workspace(root, protect="data/private/a.txt")
    sh(workspace, "mv data moved; mv data/private data/other; ln data/private/a.txt linked")
    assert "SECRET" not in sh(workspace, "grep -r SECRET .")
    assert (
        sh(workspace, f'{sys.executable} -c \'import os; os.rename("data/open.txt", "b")\'; cat b') == "open"
    )


def test_a_secret_that_appears_between_commands_is_hidden(root, monkeypatch):
    monkeypatch.setattr("orchestrator.workspace.sandbox.survey._SETTLED_NS", 0)
    put(root / "app/a.txt", "a")
    workspace = Workspace(root)
    assert sh(workspace, "cat app/a.txt") == "a"
    put(root / "app/.env")
    assert "SECRET" not in sh(workspace, "cat app/.env")


OBEYED = [
    *(".git/hooks/pre-commit", ".git/config.worktree", ".husky/pre-commit", "orchestrator.toml", ".mcp.json"),
    *("AGENTS.md", "src/CLAUDE.md", ".claude/rules/a.md", ".claude/agents/a.md", "skills/a/SKILL.md"),
    *(".agents/skills/a/SKILL.md", ".orchestrator/skills/a/SKILL.md", "flow.py"),
]


def test_it_cannot_change_what_later_runs_or_git_obey(repository):
    files = [
        *(put(repository / name, "") for name in [*OBEYED, "skills/a/run.sh"]),
        repository / ".git/config",
    ]
    before = [file.read_text() for file in files]
    attempts = (f"echo x >> {file}; rm -f {file}; mv {file.parent} {file.parent}2" for file in files)
    sh(repository, "\n".join(attempts), freeze="flow.py")
    assert [file.read_text() for file in files] == before


def test_what_it_makes_for_later_runs_is_set_aside(repository):
    making = (f"mkdir -p $(dirname {name}); echo x > {name}" for name in [*OBEYED, ".git/commondir"])
    output = sh(repository, "\n".join(making), freeze="flow.py")
    assert [name for name in [*OBEYED, ".git/commondir"] if (repository / name).exists()] == []
    assert (repository / "AGENTS.md.blocked").read_text() == "x\n"
    assert "AGENTS.md is now AGENTS.md.blocked" in output


def test_that_also_happens_in_a_folder_that_cannot_be_listed(root):
    sh(root, "mkdir a; echo x > a/AGENTS.md; chmod 100 a")
    assert not (root / "a/AGENTS.md").exists() and (root / "a/AGENTS.md.blocked").exists()


def test_that_also_happens_after_a_timeout(root):
    run(Workspace(root, timeout=1).bash("echo x > AGENTS.md; sleep 60"))
    assert os.listdir(root) == ["AGENTS.md.blocked"]


def test_a_link_to_the_rules_is_put_back(root):
    (root / "CLAUDE.md").symlink_to(put(root / "docs/rules.md", "rules"))
    sh(root, "echo x > CLAUDE.md; rm CLAUDE.md; echo x > CLAUDE.md")
    assert (root / "CLAUDE.md").is_symlink() and (root / "CLAUDE.md").read_text() == "rules"


def test_a_new_repository_works_but_gets_no_hooks_or_programs(root):
    assert sh(root, "git init -q -b main a && cd a && touch f && git add f && git commit -qm One") == ""
    sh(root, "git init -q b && cd b && git config core.pager cat && touch .git/hooks/pre-commit")
    assert (root / "a/.git/config").exists() and (root / "a/.git/hooks").exists()
    assert not (root / "b/.git/config").exists() and not (root / "b/.git/hooks").exists()


MONITOR = "core.fsmonitor 'touch {ran}; false'"


@pytest.mark.parametrize("place", ["node_modules/x", ".venv/lib/x", "a/__pycache__", ".aws/x"])
def test_a_repository_gets_no_programs_wherever_it_is_made(repository, place):
    ran = repository.parent / "ran"
    making = f"git init -q {place}; git -C {place} commit -qm One --allow-empty; git add {place}"
    output = sh(repository, f"{making}; git -C {place} config {MONITOR.format(ran=ran)}")
    assert place in git(repository, "status", "--short")
    assert not ran.exists() and "config is now config.blocked" in output


def test_an_installed_repository_keeps_its_configuration(root):
    git(root, "init", "-q", "node_modules/x")
    sh(root, "git -C node_modules/x config core.pager cat")
    assert "pager" not in (root / "node_modules/x/.git/config").read_text()


@pytest.mark.parametrize("place", [".", "src", ".git/refs/x"])
@pytest.mark.parametrize("between", ["; ", "\0"], ids=["at once", "in two commands"])
def test_a_folder_that_is_made_to_look_like_a_repository_gets_no_programs(repository, place, between):
    ran, config = repository.parent / "ran", f"git config -f {place}/config"
    settings = ["core.repositoryformatversion 0", "core.worktree .", MONITOR.format(ran=ran)]
    first = f"mkdir -p {place}/{{objects,refs}}; " + "; ".join(f"{config} {each}" for each in settings)
    for command in f"{first}{between}mv .git/HEAD {place}".split("\0"):
        output = sh(repository, command)
    subprocess.run(["git", "status"], cwd=repository / place, capture_output=True)
    assert not ran.exists() and "config is now config.blocked" in output


def test_a_new_bare_repository_works_but_gets_no_hooks(root):
    assert sh(root, "git init -q --bare a") == ""
    sh(root, "git init -q b; git init -q --bare b/c; cd b/c/hooks; touch update SKILL.md; chmod 100 .")
    assert (root / "a/config").exists() and not (root / "b/c/hooks").exists()


def test_the_folder_that_a_worktree_shares_gets_no_programs(root):
    making = "mkdir -p objects refs worktrees/a; echo ../.. > worktrees/a/commondir; touch worktrees/a/HEAD"
    assert "config is now config.blocked" in sh(root, f"{making}; git config -f config core.pager cat")


def test_rules_in_a_new_repository_are_set_aside(repository):
    names = [name for name in OBEYED if not name.startswith(".git/") and name != "flow.py"]
    put(repository / "AGENTS.md", "Ours\n"), put(repository / ".claude/rules/a.md", "Ours\n")
    making = "\n".join(f"mkdir -p $(dirname {name}); echo x > {name}" for name in names)
    output = sh(
        repository,
        f"git init -q new; cd new\n{making}\ngit add -A; git commit -qm One; git clone -q . ../copy",
    )
    assert [name for name in names for top in ("new", "copy") if (repository / top / name).exists()] == []
    assert "new/AGENTS.md is now AGENTS.md.blocked" in output


@pytest.mark.parametrize("making", ["git worktree add -q new", "git clone -q . new"])
def test_a_new_checkout_keeps_unchanged_copies_of_the_projects_rules(repository, making):
    for name in "AGENTS.md", "src/CLAUDE.md", ".claude/rules/a.md", "skills/a/SKILL.md", "orchestrator.toml":
        put(repository / name, "# Ours\n")
    (repository / "CLAUDE.md").symlink_to("AGENTS.md")
    git(repository, "add", "-A")
    git(repository, "commit", "-qm", "Rules")
    put(repository / ".claude/settings.local.json", "{}")
    sh(repository, f"{making}; echo x >> new/src/CLAUDE.md")
    assert git(repository / "new", "status", "--short") == " D src/CLAUDE.md\n?? src/CLAUDE.md.blocked\n"


def test_a_new_worktree_works(repository):
    assert sh(repository, "git worktree add -q linked") == ""
    assert git(repository / "linked", "status", "--short") == ""


def test_git_commits_work_and_leave_hidden_files_as_they_are(repository):
    put(repository / ".env.example", "KEY=\n"), put(repository / "orchestrator.toml", "# ours\n")
    git(repository, "add", "-A")
    git(repository, "commit", "-qm", "Second")
    put(repository / ".env")
    assert sh(repository, "echo 2 > b; git status --short; git add -A; git commit -qm Third") == "?? b\n"
    assert git(repository, "show", "--format=%an", "--name-only").split() == ["Ada", "b"]
    assert git(repository, "status", "--short") == "?? .env\n"


@pytest.mark.parametrize("place", ["linked", "project/src"])
def test_git_works_from_a_linked_worktree_and_a_subfolder(repository, place):
    git(repository, "worktree", "add", "-q", "../linked")
    put(repository / ".env")
    folder, config = repository.parent / place, (repository / ".git/config").read_text()
    command = f"git config a.b c; cat {repository}/.env; echo 2 > b; git add b; git commit -qam Second"
    assert "SECRET" not in sh(folder, command)
    assert git(folder, "show", "--format=%s", "--name-status").split()[:2] == ["Second", "A"]
    assert (repository / ".git/config").read_text() == config


def test_python_runs_tests(root):
    put(root / "test_a.py", "import unittest\nclass A(unittest.TestCase):\n    def test_a(self): pass\n")
    assert sh(root, f"{sys.executable} -m unittest").endswith("OK\n")


def test_a_skills_script_runs_wherever_the_skill_is(root, home):
    for name, folder in (("a", root / ".orchestrator/skills"), ("b", home / ".claude/skills")):
        put(folder / name / "SKILL.md", "---\ndescription: d\n---\n")
        put(folder / name / "run.sh", f"echo {name}; cat $(dirname $0)/.env"), put(folder / name / ".env")
        workspace = Workspace(root)
        load_skills(folder, grant=workspace.run_script)
        output = run(workspace.run_script(name, "run.sh")).unwrap()
        assert output.startswith(f"{name}\n") and "SECRET" not in output


def test_configuration_adds_paths_and_variables(root, home, monkeypatch):
    (
        put(home / "data/a", "a\n"),
        put(home / "data/.env"),
        put(home / ".npmrc", "listed\n"),
        put(home / "out/old"),
    )
    monkeypatch.setenv("STAGE", "test")
    sandbox = Sandbox(read=["~/data", "~/.npmrc"], write=["~/out"], env=["STAGE"])
    output = sh(
        root, "cat ~/data/a ~/.npmrc ~/data/.env; echo $STAGE > ~/out/b; rm ~/data/a", sandbox=sandbox
    )
    assert output.startswith("a\nlisted\n") and "SECRET" not in output and "workspace.sandbox" in output
    assert (home / "out/b").read_text() == "test\n" and (home / "data/a").exists()


def test_with_the_sandbox_off_it_reads_anything(root):
    put(root / ".env")
    assert sh(root, "cat .env", sandbox=False) == "SECRET"
