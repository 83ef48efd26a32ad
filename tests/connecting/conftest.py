import io
import subprocess

import pytest

from hivecenter.cli import main


class Project:
    """A git repository with one commit."""

    def __init__(self, path):
        self.path = path
        path.mkdir()
        self.git("init", "--initial-branch=main")
        self.write("README", "Hello\n")
        self.commit()

    def git(self, *arguments):
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
        return subprocess.run(["git", *identity, *arguments], cwd=self.path, check=True, capture_output=True).stdout

    def write(self, name, text):
        (self.path / name).parent.mkdir(parents=True, exist_ok=True)
        (self.path / name).write_bytes(text.encode())

    def commit(self):
        self.git("add", ".")
        self.git("commit", "-m", "x")

    def files(self):
        """Folders too, as None."""
        paths = (path for path in self.path.rglob("*") if ".git" not in path.parts)
        return {
            str(path.relative_to(self.path)): path.read_bytes().decode() if path.is_file() else None for path in paths
        }


@pytest.fixture
def project(tmp_path, monkeypatch):
    project = Project(tmp_path / "my project")
    monkeypatch.chdir(project.path)
    return project


@pytest.fixture
def hive(server, monkeypatch, tmp_path):
    """A hive on the real server, which commands in this process reach as its owner."""
    hive = server.owner.new_hive()
    variables = {"URL": server.url, "TOKEN": hive.token, "HIVE": hive.slug, "HOME": str(tmp_path / "a home")}
    for name, value in variables.items():
        monkeypatch.setenv(f"HIVECENTER_{name}", value)
    return hive


@pytest.fixture
def command(monkeypatch, capsys):
    """Runs `hivecenter` in this process. Returns its output, or the message or status with which it failed."""

    def run(*arguments, stdin=""):
        monkeypatch.setattr("sys.argv", ["hivecenter", *arguments])
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(stdin.encode())))
        capsys.readouterr()
        try:
            main()
        except SystemExit as exit:
            if exit.code:
                return f"failed: {exit.code}\n{capsys.readouterr().out}"
        return capsys.readouterr().out

    return run
