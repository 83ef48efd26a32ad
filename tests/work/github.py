"""A stand-in for GitHub's API on loopback, and the real `gh` aimed at it. Its repositories are bare ones on disk."""

import json
import os
import re
import shlex
import shutil
import subprocess
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from urllib.parse import parse_qs, urlsplit

import pytest

# `gh` speaks plain HTTP to this host, here through the stand-in as its proxy.
HOST = "github.localhost"
# GitHub may give fewer than were asked for.
WRITERS = ("admin", "write")
PAGE = 2
LIMITED = "API rate limit exceeded for user ID 1."


class Refusal(Exception):
    pass


@dataclass
class Request:
    repository: str
    number: int
    base: str
    head: str
    title: str
    body: str
    state: str = "OPEN"
    merge_commit: str | None = None
    reviews: list = field(default_factory=list)
    lines: list = field(default_factory=list)
    comments: list = field(default_factory=list)
    resolved: set = field(default_factory=set)

    @property
    def url(self):
        return f"http://{HOST}/{self.repository}/pull/{self.number}"

    @property
    def branch(self):
        return self.head.rpartition(":")[2]

    @property
    def fork(self):
        owner, _, name = self.repository.partition("/")
        return f"{self.head.rpartition(':')[0] or owner}/{name}"


class GitHub(ThreadingHTTPServer):
    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), Handler)
        if not (program := shutil.which("gh")):
            (pytest.fail if os.environ.get("CI") else pytest.skip)("Skipped: gh is not installed.")
        self.program = program
        self.folder, self.ids = folder, count(1001)
        self.requests, self.calls, self.issues = [], [], []
        self.check_runs, self.statuses, self.logs = {}, {}, {}
        # By login. The signed-in user may ask for them only if she may push.
        self.may_push = True
        self.permissions = {"ann": "admin", "bob": "write", "tim": "read"}
        # While it is set, every call is answered with this status and message.
        self.failure = None
        (folder / "bin").mkdir(parents=True)
        self.signed_in(True)
        # The PATH on which that `gh` is found first.
        self.path = f"{folder / 'bin'}{os.pathsep}{os.environ['PATH']}"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()

    def signed_in(self, yes):
        """The real program gets nothing of this machine's environment."""
        proxy, script = f"http://127.0.0.1:{self.server_port}", self.folder / "bin/gh"
        env = {"HOME": self.folder, "PATH": os.defpath, "HTTP_PROXY": proxy, "HTTPS_PROXY": proxy}
        env |= {"GH_NO_UPDATE_NOTIFIER": 1, "DO_NOT_TRACK": 1} | ({"GH_HOST": HOST, "GH_TOKEN": "dummy"} if yes else {})
        words = ["env", "-i", *(f"{name}={value}" for name, value in env.items()), self.program]
        script.write_text(f'#!/bin/sh\nexec {shlex.join(words)} "$@"\n')
        script.chmod(0o755)

    def host(self, checkout, name="acme/shop", remote="origin"):
        """Gives the checkout that remote, which has its `main`. Returns the bare repository."""
        checkout.git("init", "--bare", "--initial-branch", "main", self.bare(name))
        checkout.git("config", f"url.{self.folder}/.insteadOf", f"http://{HOST}/")
        checkout.git("remote", "add", remote, f"http://{HOST}/{name}.git")
        checkout.git("push", *(["--set-upstream"] if remote == "origin" else []), remote, "main")
        return self.bare(name)

    def bare(self, name):
        return self.folder / f"{name}.git"

    def git(self, name, *arguments, check=True):
        command = ["git", "-C", self.bare(name), "-c", "user.name=GitHub", "-c", "user.email=hub@example.com"]
        ended = subprocess.run([*command, *arguments], capture_output=True, text=True, check=check)
        return None if ended.returncode else ended.stdout.strip()

    def head(self, request):
        self.git(request.repository, "fetch", self.bare(request.fork), f"+{request.branch}:refs/pull/head", check=False)
        return self.git(request.repository, "rev-parse", "refs/pull/head")

    def merged_tree(self, request):
        return self.git(request.repository, "merge-tree", "--write-tree", request.base, self.head(request), check=False)

    def merge(self, request, squash=True):
        parents = ["-p", request.base, *([] if squash else ["-p", self.head(request)])]
        commit = self.git(request.repository, "commit-tree", *parents, "-m", request.title, self.merged_tree(request))
        self.git(request.repository, "update-ref", f"refs/heads/{request.base}", commit)
        request.state, request.merge_commit = "MERGED", commit
        return commit

    def write(self, place, login, body, **fields):
        """Adds to a request's `reviews`, `lines` or `comments`. Everyone is a member, which proves nothing."""
        user = login and {"login": login, "type": "Bot" if login.endswith("[bot]") else "User"}
        place.append({"id": next(self.ids), "user": user, "body": body, "author_association": "MEMBER"} | fields)
        return place[-1]["id"]

    def check(self, request, name, conclusion, log=None, **output):
        run = {"id": next(self.ids), "name": name, "status": "completed", "conclusion": conclusion, "output": output}
        self.check_runs.setdefault(self.head(request), []).append(run)
        self.logs[run["id"]] = log

    def status(self, request, context, state, description=None):
        status = {"id": next(self.ids), "context": context, "state": state, "description": description}
        self.statuses.setdefault(self.head(request), []).append(status)

    def request(self, repository, number):
        for each in self.requests:
            if (each.repository, each.number) == (repository, int(number)):
                return each
        raise Refusal(f"Could not resolve to a PullRequest with the number of {number}.")

    def graphql(self, query, given):
        name = f"{given.get('owner')}/{given.get('name') or given.get('repo')}"
        if "createPullRequest" in query:
            return {"createPullRequest": {"pullRequest": {"id": "PR", "url": self.create(given["input"]).url}}}
        if "repository(" not in query:
            raise Refusal(f"The stand-in does not know this query: {query}")
        if not self.bare(name).exists():
            raise Refusal(f"Could not resolve to a Repository with the name '{name}'.")
        return {"repository": self.repository(name, query, given)}

    def repository(self, name, query, given):
        if "reviewThreads" in query:
            request = self.request(name, given["number"])
            firsts = [each["id"] for each in request.lines if not each.get("in_reply_to_id")]
            nodes = [{"isResolved": n in request.resolved, "comments": {"nodes": [{"databaseId": n}]}} for n in firsts]
            return {"pullRequest": {"reviewThreads": connection(nodes, given)}}
        if "authorCanPushToRepository" in query:
            nodes = [
                {"author": user, "authorCanPushToRepository": self.permissions.get(user and user["login"]) in WRITERS}
                for user in (each["user"] for each in self.request(name, given["number"]).reviews)
            ]
            return {"pullRequest": {"reviews": connection(nodes, given)}}
        if "pullRequest(" in query:
            return {"pullRequest": self.shown(self.request(name, given["pr_number"]), query)}
        if "pullRequests(" in query:
            wanted = (name, given["headRefName"], "OPEN")
            found = [each for each in self.requests if (each.repository, each.branch, each.state) == wanted]
            return {"pullRequests": {"nodes": [self.shown(each, query) for each in found]}}
        if "issues(" in query:
            return {"hasIssuesEnabled": True, "issues": connection(self.issues, given, 10) | {"totalCount": 0}}
        owner, _, short = name.partition("/")
        return {"id": name, "name": short, "owner": {"login": owner}, "defaultBranchRef": {"name": "main"}}

    def shown(self, request, query):
        fields = {
            "id": lambda: "PR",
            "number": lambda: request.number,
            "url": lambda: request.url,
            "state": lambda: request.state,
            "baseRefName": lambda: request.base,
            "headRefName": lambda: request.branch,
            "headRefOid": lambda: self.head(request),
            "isCrossRepository": lambda: request.fork != request.repository,
            "headRepositoryOwner": lambda: {"login": request.fork.partition("/")[0]},
            "mergeable": lambda: "MERGEABLE" if self.merged_tree(request) else "CONFLICTING",
            "mergeCommit": lambda: request.merge_commit and {"oid": request.merge_commit},
        }
        return {name: value() for name, value in fields.items() if re.search(rf"\b{name}\b", query)}

    def create(self, given):
        names = ("baseRefName", "headRefName", "title", "body")
        request = Request(given["repositoryId"], len(self.requests) + 1, *map(given.get, names))
        if len(request.body) > 65_536:
            raise Refusal("Body is too long (maximum is 65536 characters)")
        for repository, branch in ((request.repository, request.base), (request.fork, request.branch)):
            if not self.git(repository, "rev-parse", "--verify", f"refs/heads/{branch}", check=False):
                raise Refusal(f"Head sha can't be blank, Base sha can't be blank, {branch} must be a branch")
        self.requests.append(request)
        return request

    def rest(self, repository, path):
        """Returns a status and a body, and for a list the name of the field that holds it."""
        match path:
            case ["pulls", number, "reviews"]:
                return 200, self.request(repository, number).reviews, None
            case ["pulls", number, "comments"]:
                return 200, self.request(repository, number).lines, None
            case ["issues", number, "comments"]:
                return 200, self.request(repository, number).comments, None
            case ["commits", commit, "check-runs"]:
                return 200, self.check_runs.get(commit, []), "check_runs"
            case ["commits", commit, "status"]:
                return 200, self.statuses.get(commit, []), "statuses"
            case ["collaborators", _, "permission"] if not self.may_push:
                return 403, {"message": "Must have push access to view collaborator permission."}, None
            case ["collaborators", login, "permission"] if login in self.permissions:
                return 200, {"permission": self.permissions[login]}, None
            case ["actions", "jobs", job, "logs"] if self.logs.get(int(job)):
                return 302, f"http://logs.{HOST}/{job}", None
        return 404, {"message": "Not Found"}, None


def connection(nodes, given, size=PAGE):
    end = (start := int(given.get("endCursor") or 0)) + size
    return {"nodes": nodes[start:end], "pageInfo": {"hasNextPage": end < len(nodes), "endCursor": str(end)}}


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def do_POST(self):
        asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.admitted():
            try:
                self.reply(200, {"data": self.server.graphql(asked["query"], asked.get("variables") or {})})
            except Refusal as refusal:
                self.reply(200, {"data": None, "errors": [{"type": "UNPROCESSABLE", "message": str(refusal)}]})

    def do_GET(self):
        address = urlsplit(self.path)
        words = address.path.strip("/").split("/")
        if address.hostname == f"logs.{HOST}":
            return self.reply(200, self.server.logs[int(words[0])])
        if not self.admitted():
            return None
        status, body, within = self.server.rest("/".join(words[1:3]), words[3:])
        if status == 302:
            return self.reply(302, "", Location=body)
        if not isinstance(body, list):
            return self.reply(status, body)
        page = int(parse_qs(address.query).get("page", [1])[0])
        part, later = body[(page - 1) * PAGE : page * PAGE], address._replace(query=f"page={page + 1}").geturl()
        link = {"Link": f'<{later}>; rel="next"'} if page * PAGE < len(body) else {}
        return self.reply(200, {"total_count": len(body), within: part} if within else part, **link)

    def admitted(self):
        self.server.calls.append(urlsplit(self.path).path)
        signed = self.headers["Authorization"] == "token dummy"
        failure = self.server.failure if signed else (401, "Requires authentication")
        if failure == (403, LIMITED) and self.command == "POST":
            self.reply(200, {"errors": [{"type": "RATE_LIMITED", "message": LIMITED}]})
        elif failure:
            self.reply(failure[0], {"message": failure[1]})
        return not failure

    def reply(self, status, body, **headers):
        kind, text = ("text/plain", body) if isinstance(body, str) else ("application/json", json.dumps(body))
        self.send_response(status)
        for name, value in (headers | {"Content-Type": kind, "Content-Length": len(text.encode())}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(text.encode())
