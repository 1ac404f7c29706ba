import pydoc
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from orchestrator.a2a.identity import Identity
from orchestrator.a2a.keys import Keys, SecretError, Undecryptable, secret_file
from orchestrator.workspace.boundary import Boundary

OLD, NEW = "o" * 32, "n" * 32


def given(secret):
    return Keys.load("redis://127.0.0.1", {"ORCHESTRATOR_SECRET": secret})


def test_rotation_reads_the_old_and_writes_with_the_new():
    old, both, new = given(OLD), given(f"{NEW}, {OLD}\n"), given(NEW)
    assert both.decrypt(old.encrypt(b"before")) == b"before"
    assert new.decrypt(both.encrypt(b"after")) == b"after"
    assert both.page_keys == new.page_keys + old.page_keys
    with pytest.raises(Undecryptable):
        new.decrypt(old.encrypt(b"before"))


def test_redis_needs_the_secret_and_the_error_holds_no_password():
    with pytest.raises(SecretError, match="needs ORCHESTRATOR_SECRET") as error:
        Keys.load("redis://:hunter2@127.0.0.1", {})
    assert "hunter2" not in str(error.value)


@pytest.mark.parametrize("secret", ["", " , ", "hunter2", f"{NEW},hunter2"])
def test_an_empty_or_short_secret_is_refused_without_being_shown(secret):
    with pytest.raises(SecretError, match="at least 32") as error:
        given(secret)
    assert "hunter2" not in str(error.value)


def test_servers_that_start_together_make_one_owner_only_secret(tmp_path):
    together = threading.Barrier(8)

    def start(_):
        together.wait()
        return Keys.load(tmp_path / "runs.db", {}).page_keys[0]

    with ThreadPoolExecutor(8) as pool:
        (key,) = set(pool.map(start, range(8)))
    (file,) = tmp_path.glob("*/.env*")
    assert file.stat().st_mode & 0o777 == 0o600
    assert Keys.load(tmp_path / "runs.db", {}).page_keys == [key]


def test_the_secret_file_survives_an_editor_but_a_damaged_one_is_not_replaced(tmp_path):
    store = tmp_path / "runs.db"
    keys, file = Keys.load(store, {}), secret_file(store)
    file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n\r\n"))
    assert Keys.load(store, {}).page_keys == keys.page_keys
    file.write_text("cut")
    with pytest.raises(SecretError, match="left as it is"):
        Keys.load(store, {})
    assert file.read_text() == "cut"


def test_neither_git_nor_the_file_tools_see_the_secret_file(tmp_path):
    store = tmp_path / "runs.db"
    (tmp_path / ".gitignore").write_text("the-users-own\n")
    Keys.load(store, {})
    name = str(secret_file(store).relative_to(tmp_path))
    subprocess.run(["git", "init", "-q"], cwd=tmp_path, check=True)
    assert subprocess.run(["git", "check-ignore", "-q", name], cwd=tmp_path).returncode == 0
    with pytest.raises(Exception, match="is protected"):
        Boundary(tmp_path, "the workspace").readable(name)


@pytest.mark.parametrize("reader", [Keys, Identity])
def test_help_does_not_print_the_environment(reader, monkeypatch):
    monkeypatch.setenv("ORCHESTRATOR_SECRET", NEW)
    leaked = NEW in pydoc.render_doc(reader)
    assert not leaked
