import os
import subprocess
import sys

import pytest


@pytest.mark.parametrize("body", ["def test_it(): pytest.skip('why')", "pytest.importorskip('absent')"])
def test_a_skip_fails_in_ci_only(tmp_path, body):
    (tmp_path / "test_skips.py").write_text(f"import pytest\ndef test_fine(): pass\n{body}\n")
    (tmp_path / "test_passes.py").write_text("def test_fine(): pass\n")
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-p",
        "tests.conftest",
        "-p",
        "no:cacheprovider",
        "-n0",
        tmp_path,
    ]

    def under(ci):
        env = os.environ | {"CI": ci, "PYTEST_ADDOPTS": ""}
        return subprocess.run(command, env=env, capture_output=True, text=True)

    assert under("").returncode == 0
    in_ci = under("true")
    assert in_ci.returncode != 0
    assert "Nothing may be skipped in CI" in in_ci.stdout
