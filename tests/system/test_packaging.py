"""Installed outside the checkout, the command serves the whole product."""

import os
import pwd
import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[2]


def run(*command, **options):
    subprocess.run(command, check=True, capture_output=True, **options)


def install(server, source, python=sys.executable):
    """Into a new virtual environment. It borrows the dependencies that this one has."""
    venv = server.folder / "venv"
    run(python, "-m", "venv", "--without-pip", venv)
    [packages] = venv.glob("lib/*/site-packages")
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    run(sys.executable, "-m", "pip", "--python", venv / "bin/python", "install", source)
    server.program = [str(venv / "bin/hivecenter")]
    server.from_nothing = True
    assert (packages / "hivecenter/templates").is_dir()


def copy_of_checkout(server):
    return shutil.copytree(
        CHECKOUT, server.folder / "source", ignore=shutil.ignore_patterns(".venv", ".git", ".*_cache")
    )


def build_wheel(server):
    run(sys.executable, "-m", "build", "--outdir", server.folder / "dist", copy_of_checkout(server))
    shutil.rmtree(server.folder / "source")
    return next((server.folder / "dist").glob("*.whl"))


def assert_serves_everything(server):
    (server.folder / "apps").mkdir()  # A user's own package of that name must not get in the way.
    (server.folder / "apps/__init__.py").write_text("raise SystemExit('the wrong apps')")
    hive = server.start().owner.new_hive()
    hive.write("Installed.")
    http = server.owner.transport.http
    page = http.get(server.link, follow_redirects=True).text
    assert "Installed." in page
    assets = re.findall(r'"(/static/[^"]+)"', page + http.get("/api/v1/docs").text)
    assert len(assets) > 10
    assert {http.get(asset).status_code for asset in assets} == {200}
    assert hive.get(f"/consolidations/{hive.post('/consolidations')['id']}", wait=50)["status"] == "done"
    where = server.run("manage", "shell", "-v0", "-c", "import apps; print(apps.__file__)").stdout
    assert where.startswith(str(server.folder / "venv"))


def test_from_a_wheel(own_server):
    install(own_server, build_wheel(own_server))
    assert_serves_everything(own_server)


def test_from_a_git_url(own_server, unavailable):
    if not shutil.which("git"):
        unavailable("git is not installed")
    source = copy_of_checkout(own_server)
    for command in (
        ["init"],
        ["add", "."],
        ["-c", "user.name=test", "-c", "user.email=test@example.invalid", "commit", "-m", "x"],
    ):
        run("git", *command, cwd=source)
    install(own_server, f"git+file://{source}")
    assert_serves_everything(own_server)


@pytest.mark.skipif(os.geteuid() != 0, reason="every other test already runs as a normal user")
def test_as_a_normal_user(own_server):
    nobody = pwd.getpwnam("nobody")
    own_server.options = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
    own_server.from_nothing = True
    python = shutil.which(f"python3.{sys.version_info.minor}", path=os.defpath + ":/usr/local/bin")
    if not python or subprocess.run(["test", "-r", sysconfig.get_path("purelib")], **own_server.options).returncode:
        pytest.skip("this Python and its packages are out of a normal user's reach")
    install(own_server, build_wheel(own_server), python)
    os.chown(own_server.folder, nobody.pw_uid, nobody.pw_gid)
    own_server.variables |= {"HOME": str(own_server.folder), "HIVECENTER_CACHE": str(own_server.folder / "cache")}
    assert_serves_everything(own_server)
    assert "Downloading PostgreSQL" in own_server.output
