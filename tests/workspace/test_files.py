import pytest

from orchestrator import Context, Kind, Workspace, skill
from tests.workspace.kit import put, run


def test_an_edit_keeps_line_ends_mark_and_mode(root, workspace):
    file = put(root / "a.txt", "\ufeffone\r\ntwo\r\nthree\r\n")
    file.chmod(0o750)
    assert run(workspace.read_file("a.txt", limit=2)).unwrap() == "one\ntwo"
    run(workspace.edit_file("a.txt", "one\ntwo", "1\n2")).unwrap()
    assert file.read_bytes().decode() == "\ufeff1\r\n2\r\nthree\r\n" and file.stat().st_mode & 0o777 == 0o750


def test_an_ambiguous_edit_changes_nothing(root, workspace):
    file = put(root / "a.txt", "x x")
    assert "2 times" in run(workspace.edit_file("a.txt", "x", "y")).error.message
    assert file.read_text() == "x x"
    run(workspace.edit_file("a.txt", "x", "y", replace_all=True)).unwrap()
    assert file.read_text() == "y y"


def test_parallel_edits_of_one_file_all_land(root, workspace):
    file = put(root / "a.txt", "".join(f"<{n}>" for n in range(40)))

    @skill(uses=workspace)
    async def edit(ctx: Context) -> None:
        await ctx.gather(workspace.edit_file("a.txt", f"<{n}>", ".") for n in range(40))

    run(edit()).unwrap()
    assert file.read_text() == "." * 40


def test_a_long_file_comes_in_parts_and_a_huge_one_is_refused(root, workspace):
    put(root / "long.txt", "".join(f"{n:099}\n" for n in range(1, 1501)))
    assert (
        run(workspace.read_file("long.txt"))
        .unwrap()
        .endswith("1000\n[Cut at 100,000 characters. Go on with offset=1001.]")
    )
    assert int(run(workspace.read_file("long.txt", 1001, 1)).unwrap()) == 1001
    put(root / "huge.txt", "x" * 10_000_001)
    assert "limit of 10,000,000" in run(workspace.read_file("huge.txt")).error.message
    assert "not searched" in run(workspace.grep("x")).unwrap()


@pytest.mark.parametrize(
    ("pattern", "path", "found"),
    [
        ("*.py", ".", ["a.py"]),
        ("**/*.py", ".", ["a.py", "src/b.py"]),
        ("./src/**/*.{py,md}", ".", ["src/b.py", "src/deep/c.md"]),
        ("*.py", "src", ["src/b.py"]),
    ],
)
def test_glob_finds_files(root, workspace, pattern, path, found):
    for name in ("a.py", "src/b.py", "src/deep/c.md", "node_modules/d.py"):
        put(root / name)
    assert run(workspace.glob(pattern, path)).unwrap() == found


def test_grep_gives_the_matching_lines(root, workspace):
    put(root / "logs/a.log", "fine\r\nCertificate expired\r\n")
    put(root / "b.md", "certificate expired")
    result = run(workspace.grep("certificate.*d$", glob="*.log", ignore_case=True))
    assert result.unwrap() == "logs/a.log\n2: Certificate expired"
    assert "no regular expression" in run(workspace.grep("(")).error.message


def test_an_explosive_pattern_is_stopped(root):
    put(root / "a.txt", "a" * 80 + "!")
    assert "simpler pattern" in run(Workspace(root, timeout=0.3).grep("(a+)+$")).error.message


@pytest.mark.parametrize("spelling", ["notes.md", "x/../notes.md", "{root}/notes.md", "link"])
def test_a_written_guess_is_no_fact_under_any_spelling(root, workspace, spelling):
    (root / "link").symlink_to("notes.md")
    path = spelling.format(root=root)

    @skill(uses=workspace)
    async def launder(ctx: Context) -> None:
        await ctx.call(workspace.write_file("./notes.md", "It was DNS"))
        await ctx.call(workspace.read_file(path))

    assert [(c.kind, c.source) for c in run(launder()).claims] == [(Kind.INFERENCE, "file:notes.md")]
    assert [(c.kind, c.source) for c in run(workspace.read_file(path)).claims] == [
        (Kind.FACT, "file:notes.md")
    ]
