"""What a command sees and can do in the real sandbox. Every file, key and server here is a canary of the test's own."""

import asyncio
import json
import os
import re
import shlex
import shutil
import socket
import subprocess
import sys
import venv
from dataclasses import replace
from pathlib import Path
from zipfile import ZipFile

import pytest

from hivecenter.home import is_root
from hivecenter.worker.checkout.repository import Repository
from hivecenter.worker.checkout.worktrees import Worktree
from hivecenter.worker.checks import config
from hivecenter.worker.checks.checker import Checker, run_command
from hivecenter.worker.checks.config import Allowance, BadConfig, Config, Flags
from hivecenter.worker.checks.proposals import Plan, Trial, written
from hivecenter.worker.sandbox import canaries, engines, network
from hivecenter.worker.sandbox.confinement import Rights, Sandbox
from hivecenter.worker.sandbox.engines import Bubblewrap, Seatbelt
from hivecenter.worker.sandbox.environment import without_credentials
from hivecenter_client.errors import HiveError
from tests.work.canaries import PYTHON, SECRET, fetch, serving
from tests.work.rig import Checkout, write_files

pytestmark = pytest.mark.usefixtures("sandbox")
IGNORED = ".venv\nnode_modules/\n.env\n_version.py\ndist/\nlocal*\n"


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    (home := tmp_path / "home").mkdir()
    write_files(home, {"hive/cli-token": SECRET, ".ssh/id_ed25519": SECRET, "notes.txt": SECRET})
    for name in [name for name in os.environ if name not in ("TMPDIR", "HIVECENTER_CACHE") and "GIT_" not in name]:
        monkeypatch.delenv(name)
    for name, value in {"HOME": home, "HIVECENTER_HOME": home / "hive", "PATH": "/usr/bin:/bin"}.items():
        monkeypatch.setenv(name, str(value))
    return home


@pytest.fixture(params=["overlays", "no overlays"])
def either_bubblewrap(request, sandbox, monkeypatch):
    """Before 0.10, bubblewrap has no overlays."""
    if request.param == "no overlays":
        monkeypatch.setattr(canaries, "proven", lambda: replace(sandbox, overlays=False))


@pytest.fixture
def checkout(home):
    return Checkout(home / "my shop", {"src/shop/__init__.py": "PRICE = 10\n", ".gitignore": IGNORED})


def change(checkout, files):
    """A commit that the checkout does not have checked out."""
    checkout.git("checkout", "-b", "change")
    commit = checkout.commit(files)
    checkout.git("checkout", "main")
    return commit


def run(checkout, *lines, commit="HEAD", setup=(), copy=(), **allowance):
    settings = Config(checks=dict(enumerate(lines)), setup=setup, copy=copy, allowance=Allowance(**allowance))
    results = asyncio.run(Checker(Repository.at(checkout.path, "HEAD"), settings).check(commit, None))
    assert checkout.worktrees() == []
    return results if len(lines) > 1 else results[0]


def as_agent(checkout, line, rights=None):
    """The result of a command, and the diff that the worker then takes."""

    async def work():
        checker = Checker(Repository.at(checkout.path, "HEAD"), Config(checks={"line": line}))
        async with checker.opened("HEAD") as sandbox:
            return await run_command("agent", line, sandbox, rights or Rights(), 60), sandbox.worktree.diff()

    return asyncio.run(work())


def editable(environment, checkout):
    venv.create(environment, symlinks=True)
    (packages,) = environment.glob("lib/*/site-packages")
    (packages / "shop.pth").write_text(f"{checkout.path}/src\n")
    (environment / "bin/price").write_text(f"#!{environment}/bin/python\nimport shop; print(shop.PRICE)\n")
    (environment / "bin/price").chmod(0o755)
    return packages


@pytest.fixture
def internet(monkeypatch):
    """Names resolve as scripted, and every connection that the sandbox lets out ends at the mock proxy."""
    addresses = {"wiki.test": "10.0.0.7", "rebound.test": "127.0.0.1"}

    async def resolve(host, port, **options):
        return [(0, 0, 0, "", (addresses.get(host, "198.51.100.7"), port))]

    with serving() as server:
        monkeypatch.setattr(network.anyio, "getaddrinfo", resolve)
        for name in ("HTTP_PROXY", "HTTPS_PROXY"):
            monkeypatch.setenv(name, server.url)
        yield server


def test_the_owners_token_and_the_users_files_are_not_there(checkout, home, tmp_path, monkeypatch, either_bubblewrap):
    write_files(tmp_path, {"elsewhere/diary": SECRET})
    checkout.write({"draft.txt": SECRET})
    monkeypatch.setenv("PATH", f"{home}:{home}/bin:{tmp_path}:/usr/bin:/bin")
    result = run(checkout, f"grep -rs {SECRET[:9]}. ~ {tmp_path} . /proc/*/root{home}/hive; cat ~/hive/cli-token")
    assert (result.status, result.sandboxed) == ("failed", True)
    assert SECRET not in result.output and "[sandbox]" not in result.output


def test_our_own_home_stays_hidden_when_the_folder_around_it_is_allowed(checkout):
    notes, token = run(checkout, "cat ~/notes.txt", "cat ~/hive/cli-token", read=["~"])
    assert (notes.output, token.status) == (SECRET, "failed")


def test_a_check_gets_no_credential_from_the_environment(checkout, monkeypatch):
    secrets = ["ANTHROPIC_API_KEY", "GH_TOKEN", "PGPASSWORD", "AWS_SECRET_ACCESS_KEY", "MYSQL_PWD", "npm_config__auth"]
    plain = {"TOKENIZERS_PARALLELISM": "false", "GIT_AUTHOR_NAME": "Ada Lovelace", "RUST_LOG": "debug"}
    looks = {"DATABASE_URL": f"postgres://app:{SECRET}@db.test/app", "DEPLOY": "ghp_" + "a1B2c3D4e5F6" * 3}
    for name, value in (
        dict.fromkeys([*secrets, "STRIPE_TEST_KEY", "HIVECENTER_TOKEN"], SECRET) | plain | looks
    ).items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("PIP_INDEX_URL", f"https://me:{SECRET}@pypi.test/simple")
    seen = run(checkout, "cat /proc/*/environ | tr '\\0' '\\n' | sort -u", env=["STRIPE_TEST_KEY", "HIVECENTER_TOKEN"])
    lines = seen.output.splitlines()
    assert [line for line in lines if SECRET in line or "ghp_" in line] == [f"STRIPE_TEST_KEY={SECRET}"]
    assert {*map("=".join, plain.items()), "PIP_INDEX_URL=https://pypi.test/simple"} <= set(lines)


def test_toolchains_are_there_without_their_credentials(checkout, home, either_bubblewrap):
    files = {
        ".cargo/registry/crate": "a crate",
        ".cargo/credentials.toml": f'token = "{SECRET}"',
        ".npmrc": f"registry=https://npm.test/\n//npm.test/:_authToken={SECRET}\n",
        ".m2/settings.xml": f"<server><id>ours</id><password>{SECRET}</password></server>",
        ".gradle/gradle.properties": f"signing.password={SECRET}\r\nmavenPass = two plain words\r\nrepoToken=plain",
        ".yarnrc": '"//npm.test/:_authToken" "plain"',
        ".config/pip/pip.conf": f"[global]\nindex-url = https://me:{SECRET}@pypi.test/simple\n",
    }
    write_files(home, files)
    output = run(checkout, f"cd; cat {' '.join(files)}; true").output
    assert SECRET not in output and "plain" not in output
    assert all(part in output for part in ("a crate", "registry=https://npm.test/", "ours", "//pypi.test/simple"))
    assert SECRET in run(checkout, "cat ~/.npmrc", read=["~/.npmrc"]).output


def test_no_write_outside_the_worktree_lasts(checkout, home, tmp_path, either_bubblewrap):
    write_files(home, {".cargo/registry/crate": "old", ".pyenv/version": "old", "kept/old": ""})
    checkout.write({"node_modules/a/index.js": "old"})
    repository = Repository.at(checkout.path, "HEAD")

    async def beside_another_step():
        async with Checker(repository, Config()).opened("HEAD") as other:
            before = {file: file.read_bytes() for file in tmp_path.rglob("*") if file.is_file()}
            targets = [checkout.path / name for name in ("src/shop/__init__.py", "node_modules/a/index.js", "new")]
            targets += [checkout.path / ".git" / name for name in ("hooks/pre-commit", "config")]
            targets += [home / name for name in (".bashrc", ".cargo/registry/crate", ".pyenv/version", "kept/new")]
            targets += [other.worktree.folder / "new", tmp_path / "new"]
            line = "; ".join(f"mkdir -p '{each.parent}'; echo new > '{each}'" for each in targets)
            settings = Config(checks={"writes": line}, allowance=Allowance(write=["~/kept"]))
            await Checker(repository, settings).check("HEAD", None)
            after = {file: file.read_bytes() for file in tmp_path.rglob("*") if file.is_file()}
            assert after == before | {home / "kept/new": b"new\n"} and not (other.worktree.folder / "new").exists()

    asyncio.run(beside_another_step())


def test_a_tool_that_empties_a_folder_of_the_hosts_is_harmless(checkout, tmp_path):
    write_files(tmp_path, {"some/folder/precious": "x"})
    line = f"rm -rf {tmp_path}/some/folder && mkdir -p {tmp_path}/some/folder"
    assert run(checkout, line).passed and (tmp_path / "some/folder/precious").exists()


def test_the_kernels_settings_and_the_systems_private_files_are_out_of_reach(checkout):
    assert run(checkout, "! test -w /proc/sys/kernel/hostname && ! test -w /usr/bin && ! grep -qs . /etc/shadow").passed


@pytest.mark.parametrize("place", ["elsewhere/venv", "home/my shop/.venv"])
def test_an_editable_install_imports_the_change(checkout, tmp_path, place, either_bubblewrap):
    commit = change(checkout, {"src/shop/__init__.py": "PRICE = 12\n"})
    editable(tmp_path / place, checkout)
    line = f"{tmp_path / place}/bin/price" if "elsewhere" in place else ".venv/bin/python .venv/bin/price"
    assert run(checkout, line, commit=commit).output == "12\n"


def test_an_editable_install_for_the_user_imports_the_change(checkout, home):
    commit = change(checkout, {"src/shop/__init__.py": "PRICE = 12\n"})
    packages = f".local/lib/python3.{sys.version_info.minor}/site-packages"
    write_files(home, {f"{packages}/shop.pth": f"{checkout.path}/src\n"})
    line = f"{Path(sys.executable).resolve()} -c 'import shop; print(shop.PRICE)'"
    assert run(checkout, line, commit=commit).output == "12\n"


def test_a_set_up_installs_into_the_active_environment_for_the_checks_alone(
    checkout, tmp_path, monkeypatch, either_bubblewrap
):
    packages = editable(tmp_path / "active", checkout)
    monkeypatch.setenv("PATH", f"{tmp_path}/active/bin:/usr/bin:/bin")
    setup = [f"rm {packages}/shop.pth; echo 'PRICE = 99' > {packages}/shop.py"]
    assert run(checkout, "price", setup=setup).output == "99\n"
    assert subprocess.check_output(["price"]) == b"10\n"


def test_pnpm_can_replace_its_record_whatever_its_packages_are_called(tmp_path):
    (record := tmp_path / ".modules.yaml").write_text("hoisted:\n  object-keys: private\n  js-tokens: private\n")
    assert without_credentials(record) is None
    record.write_text(f"registries:\n  default: https://ann:{SECRET}@npm.test/\n")
    assert SECRET not in without_credentials(record)


def test_ignored_files_are_there_unless_they_hold_credentials(checkout, either_bubblewrap):
    needed = {"src/shop/_version.py": "1.0\n", "node_modules/a/index.js": "a\n", "dist/app.js": "b\n", "local/x": "c\n"}
    labels = {"local/en.json": '{"key": "username", "password": "Password"}', "dist/reset-password/index.html": ""}
    secrets = {
        ".env": f"ANYTHING={SECRET}",
        "local_settings.py": f'SECRET_KEY = "{SECRET}"',
        "local/deploy.yml": f"password: {SECRET}".encode("utf-16"),
        "node_modules/.npmrc": f"_authToken={SECRET}",
    }
    checkout.write(
        needed | labels | secrets | {".git/info/exclude": "settings.local.json\n", ".claude/settings.local.json": ""}
    )
    lines = f"cat {' '.join(needed)}", f"cat {' '.join(secrets)}", f"ls {' '.join(labels)} && ! ls .claude/*"
    there, hidden, local, *rebuilt = run(checkout, *lines, "rm -r dist; mkdir dist; echo d > dist/new", "cat dist/*")
    assert (there.output, local.status, rebuilt[1].output) == ("1.0\na\nb\nc\n", "passed", "d\n")
    assert SECRET not in hidden.output
    assert '".env", "local/deploy.yml", "local_settings.py", "node_modules/.npmrc"]” at' in hidden.output
    assert '“copy = [".env"]” at the top' in run(checkout, "echo KeyError: ANYTHING; false").output
    named = [".env", "node_modules/.npmrc"]
    assert run(checkout, f"cat {' '.join(named)} node_modules/a/*", copy=named).output.split(SECRET)[2] == "a\n"


def test_make_reinstalls_only_for_a_manifest_that_the_change_edits(checkout):
    checkout.commit({"packages.lock": "1\n"})
    os.utime(checkout.path / "packages.lock", (1, 1))
    checkout.write({"local/installed": ""})
    os.utime(checkout.path / "local/installed", (2, 2))
    fresh = "test local/installed -nt packages.lock"
    assert run(checkout, fresh).passed
    assert not run(checkout, fresh, commit=change(checkout, {"packages.lock": "2\n"})).passed


def test_git_works_inside_and_the_users_stash_and_refs_are_out_of_reach(checkout):
    checkout.git("tag", "v1")
    checkout.write({"src/shop/__init__.py": "A draft\n"})
    checkout.git("stash")
    before = checkout.state(), checkout.git("for-each-ref"), checkout.git("config", "--list")
    line = """git describe --tags; git status --short; git stash; ! git stash pop
        echo 1 > mine; git add mine; git stash -q; git stash pop -q; git commit -qm Mine; git log --format=%s
        git branch -qD main; git tag -d v1; git config user.name Other"""
    result, diff = as_agent(checkout, line)
    assert result.passed and result.output.startswith("v1\nNo local changes") and "Mine\nChange\n" in result.output
    assert diff.count("diff --git") == 1 and "b/mine" in diff
    assert (checkout.state(), checkout.git("for-each-ref"), checkout.git("config", "--list")) == before


def test_the_worker_runs_nothing_that_a_command_left_behind(checkout, tmp_path):
    library, ran = Checkout(tmp_path / "library", {"lib.py": "old\n"}), tmp_path / "ran"
    checkout.git("-c", "protocol.file.allow=always", "submodule", "add", library.path, "vendor")
    checkout.git("config", "filter.tidy.clean", "sh tidy.sh")
    checkout.commit({"tidy.sh": "cat", ".gitattributes": "*.txt filter=tidy\n"})
    line = f"""for top in . vendor; do
        git -C $top config filter.mine.clean 'touch {ran}; cat'; git -C $top config core.fsmonitor 'touch {ran}'
        mkdir -p $top/.git/info; echo '* filter=mine' > $top/.git/info/attributes; done
        touch vendor/lib.py; echo 'touch {ran}; cat' > tidy.sh; echo x > new.txt; ln -s ~/notes.txt link"""
    result, diff = as_agent(checkout, line)
    assert result.passed and "b/new.txt" in diff and SECRET not in diff and not ran.exists()


def test_a_link_left_by_one_command_cannot_aim_the_next_ones_mounts(checkout, home, tmp_path):
    write_files(home, {".local/lib/x": ""})
    with pytest.raises(HiveError, match=r"has made \.local a link"):
        run(checkout, "true", setup=[f"mv ~/.local ~/moved && ln -s {tmp_path} ~/.local"])


@pytest.mark.parametrize("installed", [True, False])
def test_a_link_to_the_users_node_modules_is_not_in_the_diff(checkout, installed):
    checkout.write({"node_modules/a/index.js": "a\n"} if installed else {})
    result, diff = as_agent(checkout, f"ln -s '{checkout.path}/node_modules' .; ls -d node_modules")
    assert (result.status, diff) == ("passed", "")


def test_a_file_under_git_crypt_is_readable_and_no_change(checkout, unavailable):
    if not shutil.which("git-crypt"):
        unavailable("git-crypt is not installed.")
    checkout.git("crypt", "init")
    checkout.commit({".gitattributes": "vault filter=git-crypt diff=git-crypt\n", "vault": "plain words\n"})
    result, diff = as_agent(checkout, "cat vault; git status --short; touch vault; echo 1 > new")
    assert result.output == "plain words\n" and diff.count("diff --git") == 1


def test_a_program_is_there_with_its_installation_and_without_its_neighbours(checkout, tmp_path):
    tool = {"sdk/bin/tool": '#!/bin/sh\ncat "$(dirname "$(realpath "$0")")/../lib/data"', "sdk/lib/data": "installed"}
    write_files(tmp_path, tool | {"alone.sh": f"#!/bin/sh\nls {tmp_path}", "private": ""})
    for name in ("sdk/bin/tool", "alone.sh"):
        (tmp_path / name).chmod(0o755)
    (tmp_path / "tool").symlink_to("sdk/bin/tool")
    linked, alone = run(checkout, f"cd src && A=1 {tmp_path}/tool", f"{tmp_path}/alone.sh")
    assert linked.output == "installed" and alone.passed and "private" not in alone.output


def test_a_script_that_is_linked_from_the_path_brings_none_of_the_users_files(checkout, home, monkeypatch):
    write_files(home, {"dotfiles/greet": "#!/bin/sh\necho hello", "dotfiles/diary": SECRET, "bin/other": ""})
    (home / "dotfiles/greet").chmod(0o755)
    (home / "bin/greet").symlink_to("../dotfiles/greet")
    monkeypatch.setenv("PATH", f"{home}/bin:/usr/bin:/bin")
    checkout.commit({"test.sh": "greet; ls ~/dotfiles"})
    assert run(checkout, "sh test.sh").output == "hello\ngreet\n"


def test_checks_have_a_loopback_of_their_own(checkout, tmp_path_factory):
    path = tmp_path_factory.mktemp("s") / "s"
    (tool := path.with_name("tool")).touch(0o755)
    with serving() as server, socket.create_server(str(path), family=socket.AF_UNIX):
        bind = f"""{PYTHON} -c 'import socket; socket.create_server(("127.0.0.1", {server.server_port}))'"""
        unix = f"""{PYTHON} -c 'import socket; socket.socket(socket.AF_UNIX).connect("{path}")'"""
        reached, bound, by_socket = run(checkout, fetch(server.url), bind, f"{tool} && {unix}")
        assert (reached.status, bound.status, by_socket.status) == ("failed", "passed", "failed")
        assert f"“ports = [{server.server_port}]” under [sandbox]" in reached.output
        assert run(checkout, fetch(f"http://localhost:{server.server_port}"), ports=[server.server_port]).passed


def test_a_check_reaches_only_the_hosts_that_are_named(checkout, internet):
    tunnel = f"""{PYTHON} -c 'import http.client as h, os
c = h.HTTPConnection(os.environ["HTTPS_PROXY"][7:]); c.set_tunnel("api.stripe.test", 443); c.request("GET", "/")
print(c.getresponse().read().decode())'"""
    lines = tunnel, fetch("http://wiki.test/"), fetch("http://stripe.test.other.test/")
    results = run(checkout, *lines, hosts=["*.stripe.test", "wiki.test"])
    assert [result.output for result in results[:2]] == ["answered\n"] * 2
    assert '“hosts = ["stripe.test.other.test"]” under [sandbox]' in results[2].output
    assert set(internet.tunnels) == {"api.stripe.test:443", "wiki.test:80"}
    assert '“hosts = ["wiki.test"]” under [sandbox]' in run(checkout, lines[1]).output


def test_a_set_up_reaches_public_hosts_and_nothing_here_or_private(checkout, internet):
    tries = [fetch(f"http://{host}:{internet.server_port}/") for host in ("public.test", "wiki.test", "rebound.test")]
    tries += [fetch(internet.url), f"NO_PROXY= no_proxy= {fetch(internet.url)}"]
    setup = [f"{line} >> answers || echo refused >> answers" for line in tries]
    assert run(checkout, "cat answers", setup=setup).output.split() == ["answered", *["refused"] * 4]
    assert internet.tunnels == [f"public.test:{internet.server_port}"]


def test_a_proposed_set_up_reaches_only_the_sources_and_the_hosts_of_its_trial(checkout, internet, monkeypatch):
    monkeypatch.setenv("PIP_INDEX_URL", "http://index.test/simple")
    plan = Plan([f"{fetch('http://index.test/')} && {fetch('http://files.test/')}"], {"tests": "true"})
    trial = Checker(Repository.at(checkout.path, "HEAD"), Config(setup=plan.setup, checks=plan.checks))
    asyncio.run(trial.run("HEAD"))
    hosts = config.parse(written("shop", {"": Trial(plan)}, trial.history.setup_hosts)).allowance.setup_hosts
    assert hosts == ("files.test",)
    assert not run(checkout, fetch("http://files.test/"), setup=plan.setup, setup_hosts=hosts).passed
    result = run(checkout, "true", setup=[*plan.setup, fetch("http://other.test/")], setup_hosts=hosts)
    assert '“setup_hosts = ["other.test"]” under [sandbox]' in result.output
    assert set(internet.tunnels) == {"index.test:80", "files.test:80"}


@pytest.mark.parametrize(
    ("address", "private"),
    [("172.31.0.1", True), ("100.64.0.1", True), ("::ffff:10.0.0.1", True), ("fd00::1", True), ("fe80::1%1", True),
     ("0.0.0.0", True), ("169.254.0.1", True), ("198.51.100.7", False), ("2001:db8::1", False)],
)  # fmt: skip
def test_private_addresses_are_known_in_every_spelling(address, private):
    assert network.is_private(address) == private


def test_a_change_that_adds_a_dependency_passes_with_no_set_up(checkout, tmp_path, monkeypatch, either_bubblewrap):
    checkout.commit({"pyproject.toml": '[project]\nname = "shop"\ndependencies = []\n'})
    commit = change(checkout, {"pyproject.toml": '[project]\nname = "shop"\ndependencies = ["tax"]\n'})
    packages = editable(checkout.path / ".venv", checkout)
    subprocess.run([checkout.path / ".venv/bin/python", "-m", "zipfile", "-e", bundled_pip(), packages], check=True)
    wheel = {
        "METADATA": "Metadata-Version: 2.1\nName: tax\nVersion: 1\n",
        "WHEEL": "Wheel-Version: 1.0\n",
        "RECORD": "",
    }
    write_files(tmp_path / "wheel", {f"tax-1.dist-info/{name}": text for name, text in wheel.items()} | {"tax.py": ""})
    archive = Path(shutil.make_archive(tmp_path / "tax", "zip", tmp_path / "wheel")).read_bytes()
    name = "/tax-1-py3-none-any.whl"
    with serving({"/tax/": f'<a href="{name}">tax</a>'.encode(), name: archive}) as index:
        for variable, value in {"PIP_INDEX_URL": index.url, "PIP_CONFIG_FILE": os.devnull}.items():
            monkeypatch.setenv(variable, value)
        monkeypatch.setenv("PIP_DISABLE_PIP_VERSION_CHECK", "1")
        result = run(checkout, ".venv/bin/python -c 'import tax'", commit=commit)
    assert (result.status, result.output) == ("passed", "") and not (packages / "tax.py").exists()


def bundled_pip():
    import ensurepip

    folders = Path(ensurepip.__file__).with_name("_bundled"), Path("/usr/share/python-wheels")
    return next(wheel for folder in folders for wheel in folder.glob("pip-*.whl"))


def test_a_failure_names_the_line_that_would_allow_it(checkout, home, monkeypatch):
    write_files(home, {"datasets/rows.csv": "1\n", "shared/old": ""})
    monkeypatch.setenv("STRIPE_TEST_KEY", SECRET)
    lines = "cat ~/datasets/rows.csv", 'test -n "$STRIPE_TEST_KEY"', "touch ~/shared/new", "cat missing"
    read, variable, write, plain = (result.output for result in run(checkout, *lines, read=["~/shared"]))
    assert '“read = ["~/datasets/rows.csv"]” under [sandbox]' in read
    assert '“env = ["STRIPE_TEST_KEY"]” under [sandbox]' in variable and SECRET not in variable
    assert '“write = ["~/shared"]” under [sandbox]' in write
    assert plain == "cat: missing: No such file or directory\n"
    allowed = run(checkout, *lines[:3], read=["~/datasets/rows.csv"], env=["STRIPE_TEST_KEY"], write=["~/shared"])
    assert all(result.passed for result in allowed)


def test_a_change_cannot_widen_its_own_sandbox(checkout):
    checks = '[checks]\ntests = "cat ~/notes.txt"\n'
    checkout.commit({"hivecenter.toml": checks})
    commit = change(checkout, {"hivecenter.toml": f'{checks}[sandbox]\nread = ["~"]\n'})
    repository = Repository.at(checkout.path, "HEAD")
    assert not asyncio.run(Checker(repository, repository.config(commit)).check(commit, None))[0].passed


def test_the_table_is_read_as_people_type_it():
    table = '[Sandbox]\nhosts = "https://API.stripe.com/v1"\nPorts = ["5432", 6379]\nread = "~/a b"\n'
    assert config.parse(table).allowance == Allowance(("api.stripe.com",), (5432, 6379), ("~/a b",))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[sandbox]\nport = [5432]", "“port” is not one of the keys of"),
        ("[sandbox]\nports = [80]", "numbers from 1024"),
        ("[sandbox]\nports = [true]", "numbers from 1024"),
        ('[sandbox]\nhosts = ["a.test, b.test"]', "names such as"),
        ('[sandbox]\nenv = ["KEY=1"]', "without their values"),
        ('[sandbox]\nsetup = ["x"]', "must stand above"),
        ("[checks]\nports = [5432]", "must stand under"),
        ("sandbox = false", "must be a table"),
    ],
)
def test_a_mistake_in_the_table_is_named(checkout, text, cause):
    checkout.commit({"hivecenter.toml": text})
    with pytest.raises(BadConfig, match=cause):
        Repository.at(checkout.path, "HEAD").config()


@pytest.mark.parametrize(("flag", "variable"), [(False, ""), (True, "Off ")])
def test_without_the_sandbox_a_check_says_so(checkout, monkeypatch, flag, variable):
    monkeypatch.setenv("HIVECENTER_SANDBOX", variable)
    settings = Config().with_flags(Flags(["cat ~/notes.txt"], sandbox=flag))
    (result,) = asyncio.run(Checker(Repository.at(checkout.path, "HEAD"), settings).check("HEAD", None))
    assert (result.output, result.sandboxed) == (SECRET, False)


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("echo 'bwrap: No permissions to create new namespace' >&2; exit 1", "No permissions to create new namespace"),
        ('while [ "$1" != -- ]; do shift; done; shift; exec "$@"', "could read .*canary.*could reach a port"),
    ],
)
def test_a_sandbox_that_does_not_hold_is_refused_with_the_remedy(tmp_path, monkeypatch, script, cause):
    (fake := tmp_path / "bwrap").write_text(f"#!/bin/sh\n{script}\n")
    fake.chmod(0o755)
    monkeypatch.setattr(engines, "candidates", lambda: [Bubblewrap(str(fake), False)])
    with pytest.raises(HiveError, match=f"(?s){cause}.*install bubblewrap.*--no-sandbox"):
        canaries.first_that_holds.__wrapped__()


def test_the_profile_for_macos_allows_what_is_mounted_and_denies_what_that_covers(checkout, home, request):
    """This reads the profile's text. No test runs sandbox-exec, which only macOS has."""
    write_files(home, {(login := ".cargo/credentials.toml"): SECRET})
    worktree = Worktree.add(Repository.at(checkout.path, "HEAD"), "HEAD")
    request.addfinalizer(worktree.remove)
    sandbox, folder = Sandbox(Seatbelt(), Config(), worktree), worktree.folder
    layout, env = sandbox.prepare(Rights(), "")
    rules = list(Seatbelt().profile(layout, [5432]))

    def rule(verb, path):
        return rules.index(f"({verb} (subpath {json.dumps(str(path))}))")

    assert rules[0] == "(version 1) (deny default)"
    assert rule("deny file-read-data file-write*", checkout.path) < rule("allow file-write*", folder)
    assert rule("allow file-read*", home / ".cargo") < rule("deny file-read-data file-write*", home / login)
    assert len([line for line in rules if line.startswith("(allow file-write* ")]) == 2
    assert rules[-1] == '(deny network-outbound (remote ip "localhost:5432"))'
    assert Path(env["HOME"], ".cargo").readlink() == home / ".cargo" and env["PWD"] == str(folder)


def test_without_mounts_links_and_the_import_path_lead_to_the_change(checkout, tmp_path, monkeypatch, internet):
    """This is the arrangement for macOS, under a stand-in for sandbox-exec that confines nothing."""
    (stand_in := tmp_path / "sandbox-exec").write_text('#!/bin/sh\nshift 2; exec "$@"\n')
    stand_in.chmod(0o755)
    monkeypatch.setattr(canaries, "proven", lambda: Seatbelt(str(stand_in)))
    record = json.dumps({"url": checkout.path.as_uri(), "dir_info": {"editable": True}})
    write_files(editable(checkout.path / ".venv", checkout), {"shop-1.dist-info/direct_url.json": record})
    checkout.write({"node_modules/a/index.js": "a\n"})
    line = f"""echo 'PRICE = 12' > src/shop/__init__.py; .venv/bin/python .venv/bin/price; git status --short -uno
        cat node_modules/a/index.js; echo b > node_modules/a/index.js; {fetch("http://docs.test/")}"""
    result, diff = as_agent(checkout, line, Rights(gateway=network.Gateway(["docs.test"])))
    assert result.output == "12\n M src/shop/__init__.py\na\nanswered\n" and diff.count("diff --git") == 1
    assert (checkout.path / "node_modules/a/index.js").read_text() == "a\n"


def test_all_of_this_holds_for_an_ordinary_user(sandbox, tmp_path):
    if not is_root():
        pytest.skip("The other tests have just run as an ordinary user.")
    project, line = Path(__file__).parents[2], [sandbox.program, "--dev-bind", "/", "/", "--cap-add", "ALL"]
    needed = [Path(sys.base_prefix), Path(sys.prefix), project, tmp_path]
    # Python may be in root's own folder, so this run sees open folders in place of the closed ones.
    closed = {next((up for up in path.parents[::-1] if not up.stat().st_mode & 1), None) for path in needed}
    line += [word for folder in closed - {None} for word in ("--tmpfs", folder)]
    line += [word for path in needed for word in ("--dir", path, "--bind", path, path)]
    line += ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", "--inh-caps=-all", sys.executable]
    os.chown(tmp_path, 65534, 65534)
    line += shlex.split(f"-m pytest -q -p no:cacheprovider --basetemp {tmp_path}/run {__file__}")
    env = {"PATH": f"{Path(sandbox.program).parent}:/usr/bin:/bin", "HOME": tmp_path, "TMPDIR": tmp_path}
    result = subprocess.run(line, cwd=project, env=env, capture_output=True, text=True)
    assert result.returncode == 0 and "passed, 1 skipped" in result.stdout, result.stdout + result.stderr


def test_the_package_sources_are_those_that_the_users_own_tools_and_lock_files_name(checkout):
    checkout.write({"uv.lock": 'source = { registry = "https://mirror.test/simple" }\n'})
    usage = subprocess.run([sys.executable, "-m", "pip", "install", "--help"], capture_output=True, text=True).stdout
    (index,) = network.addresses_in(re.search(r"default\s+(https://[^)]+)", usage)[1])
    sources = network.package_sources(checkout.path)
    assert {index, "mirror.test:443"} <= set(sources)
    assert len(network.addresses_in(network._answer(network.SOURCE_QUERIES[0]))) == 2


def test_the_package_sources_of_cargo_and_maven_are_read_from_their_own_files(checkout, home, monkeypatch):
    index = ".cargo/registry/index"
    files = {
        f"{index}/index.crates.test-1949cf8c/config.json": '{"dl": "https://dl.test/a", "api": "https://api.test"}'
    }
    files |= {f"{index}/code.test-1ecc6299/{name}": '{"dl": "https://old.test"}' for name in ("config.json", ".git")}
    write_files(home, files | {"maven/bin/mvn": "", "maven/lib/other.jar": ""})
    (home / "maven/bin/mvn").chmod(0o755)
    with ZipFile(home / "maven/lib/maven-model-builder-3.9.jar", "w") as jar:
        jar.writestr(network.MAVEN_SUPER_POM, '<project xmlns="http://xml.test"><url>https://central.test/m2</url>')
    monkeypatch.setenv("PATH", f"{home}/maven/bin:/usr/bin:/bin")
    sources = {each for each in network.package_sources(checkout.path) if ".test:" in each}
    assert sources == {"index.crates.test:443", "dl.test:443", "central.test:443"}
