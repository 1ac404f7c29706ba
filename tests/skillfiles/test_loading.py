import os
import subprocess
import sys

import pytest

from orchestrator import Limits, SkillFileWarning, Workspace, conventional_folders, load_skills, tool
from tests.skillfiles.kit import write_skill

PLAIN = "---\nname: pdf\ndescription: Füllt forms\nallowed-tools: Read Grep\n---\nOne\n\n---\nTwo\n"


def save(root, content, name="pdf/SKILL.md"):
    (root / name).parent.mkdir(parents=True, exist_ok=True)
    (root / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return root / name


@pytest.mark.parametrize(
    "text",
    [
        PLAIN,
        "\ufeff" + PLAIN,
        PLAIN.replace("\n", "\r\n"),
        PLAIN.replace("\n", "\r"),
        "\n\n" + PLAIN,
        PLAIN.replace("---\n", "--- \n", 2),
        PLAIN.replace("name: pdf\n", ""),
        PLAIN.replace("name:", "version: 1.0\nhooks: {a: [b]}\nName:"),
        PLAIN.replace("name:", "argument-hint: [file] [page]\nname:"),
        PLAIN.replace("name:", "metadata:\n\tauthor: me\nname:"),
        PLAIN.replace("Füllt forms", ">\n  Füllt\n  forms"),
        PLAIN.replace("Read Grep", "Read, Grep"),
        PLAIN.replace("Read Grep", "[read, Grep]"),
        PLAIN.replace("Read Grep", "\n  - Read\n  - Grep"),
        PLAIN.replace("allowed-tools", "allowed_tools"),
    ],
)
def test_a_skill_is_the_same_however_it_was_saved(tmp_path, text):
    save(tmp_path, text)
    (skill,) = load_skills(tmp_path)
    assert (skill.name, skill.description, skill.body) == ("pdf", "Füllt forms", "One\n\n---\nTwo")
    assert skill.requests == ("read_file", "grep")


def test_an_unquoted_colon_keeps_the_tool_list_and_an_open_header_is_reported(tmp_path):
    write_skill(tmp_path, "valid", "allowed-tools: Grep")
    save(
        tmp_path,
        "---\ndescription: Use for: reports\n  and it's: good\nallowed-tools: Read\n---\n",
        "colon/skill.md",
    )
    broken = save(tmp_path, "---\nname: open\ndescription: Never closes\n", "open/SKILL.md")
    with pytest.warns(SkillFileWarning, match=r"open/SKILL.md:1: .* never closes") as caught:
        skills = load_skills(tmp_path)
    assert len(caught) == 1
    assert {skill.name: skill.requests for skill in skills} == {"valid": ("grep",), "colon": ("read_file",)}
    assert skills["colon"].description == "Use for: reports and it's: good"
    assert [(p.path, p.line) for p in skills.problems if p.severity == "error"] == [(broken, 1)]


BOMB = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(30))
BROKEN = {
    "no header": "Just text",
    "needs a description": "---\nname: pdf\n---\n",
    "given twice": "---\ndescription: d\nallowed-tools: Read\nallowed-tools: Bash\n---\n",
    "takes names": "---\ndescription: d\nallowed-tools: {Read: yes}\n---\n",
    "not valid YAML": "---\ndescription: a: b\n allowed-tools: Read\n---\n",
    "aliases": f"---\ndescription: d\n{BOMB}---\n",
    "levels": f"---\ndescription: d\nx: {'[' * 500}{']' * 500}\n---\n",
    "header is longer": f"---\ndescription: {'d' * 70_000}\n---\n",
    "larger than": PLAIN + "x" * 1_000_000,
    "not UTF-8": PLAIN.encode("utf-16"),
}


@pytest.mark.parametrize("cause", BROKEN)
def test_a_broken_file_is_reported_and_the_rest_load(tmp_path, cause):
    path = save(tmp_path, BROKEN[cause])
    write_skill(tmp_path, "fine")
    with pytest.warns(SkillFileWarning, match=cause):
        skills = load_skills(tmp_path)
    assert [skill.name for skill in skills] == ["fine"]
    assert [(p.path, p.severity) for p in skills.problems] == [(path, "error")]


def test_a_pipe_is_not_opened(tmp_path):
    os.mkfifo(tmp_path / "SKILL.md")
    with pytest.warns(SkillFileWarning, match="not a regular file"):
        load_skills(tmp_path)


@pytest.mark.parametrize("order", [("a/deep/x", "b/x", "c/x"), ("c/x", "b/x", "a/deep/x")])
def test_a_clash_goes_to_the_first_folder_then_the_shallowest_then_the_alphabet(tmp_path, order):
    for name in order:
        write_skill(tmp_path, name)
    skills = load_skills(tmp_path)
    assert skills["x"].path == tmp_path / "b/x/SKILL.md"
    assert [str(skills["x"].path) in problem.cause for problem in skills.problems] == [True, True]
    assert load_skills(tmp_path / "c", tmp_path)["x"].path == tmp_path / "c/x/SKILL.md"


def test_linked_folders_load_once(tmp_path):
    folder = write_skill(tmp_path / ".agents/skills", "pdf")
    (folder / "loop").symlink_to(folder.parent)
    (tmp_path / ".claude/skills").mkdir(parents=True)
    (tmp_path / ".claude/skills/pdf").symlink_to(folder)
    folders = conventional_folders(tmp_path)
    assert folders == [tmp_path / ".agents/skills", tmp_path / ".claude/skills"]
    skills = load_skills(*folders)
    assert (len(skills), skills.problems) == (1, ())


def test_a_file_cannot_take_the_name_of_a_tool(tmp_path):
    @tool
    def send() -> None: ...

    for name in ("grep", "mail.send", "send"):
        write_skill(tmp_path, name)
    with pytest.warns(SkillFileWarning, match="something granted"):
        skills = load_skills(tmp_path, grant=[send, Workspace(tmp_path)])
    assert [skill.name for skill in skills] == ["grep-skill", "mail-send"]


def test_limits_are_read_and_nonsense_is_reported(tmp_path):
    write_skill(tmp_path, "a", 'metadata:\n  max-calls: "3"\n  timeout: 1.5\n  max_tokens: lots')
    skills = load_skills(tmp_path)
    assert skills["a"].limits == Limits(max_calls=3, timeout=1.5)
    assert [(p.line, "max_tokens" in p.cause) for p in skills.problems] == [(7, True)]


def test_a_missing_folder_is_an_error(tmp_path):
    with pytest.raises(FileNotFoundError, match="no skill folder"):
        load_skills(tmp_path / "skils")


def test_importing_the_package_loads_no_yaml():
    subprocess.run(
        [sys.executable, "-c", "import orchestrator, sys; assert 'yaml' not in sys.modules"], check=True
    )
