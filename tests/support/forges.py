"""A real Gitea with HTTPS, SSH and Git LFS, and a mock of GitHub's API. Both are on loopback."""

import getpass
import itertools
import json
import socket
import ssl
import subprocess
import threading
import urllib.request
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

from support.repos import git
from support.waiting import until

SETTINGS = """
RUN_USER = {user}
WORK_PATH = {folder}
I_AM_BEING_UNSAFE_RUNNING_AS_ROOT = true
[server]
PROTOCOL = https
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {web}
ROOT_URL = https://127.0.0.1:{web}/
CERT_FILE = {folder}/cert.pem
KEY_FILE = {folder}/key.pem
START_SSH_SERVER = true
BUILTIN_SSH_SERVER_USER = git
SSH_LISTEN_HOST = 127.0.0.1
SSH_PORT = {ssh}
SSH_SERVER_HOST_KEYS = {folder}/host
LFS_START_SERVER = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 30000
[security]
INSTALL_LOCK = true
[oauth2]
ENABLED = false
JWT_SIGNING_ALGORITHM = HS256
[actions]
ENABLED = false
[indexer]
ISSUE_INDEXER_TYPE = db
[cron.update_checker]
ENABLED = false
[log]
LEVEL = Warn
"""


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


class Gitea:
    def __init__(self, folder):
        self.folder, self.web, self.ssh, self._names = folder, free_port(), free_port(), itertools.count()
        self.site, self.certificate = f"https://127.0.0.1:{self.web}", str(folder / "cert.pem")
        (folder / "app.ini").write_text(SETTINGS.format(user=getpass.getuser(), **vars(self)))
        for key in ("host", "client"):
            subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / key], check=True)
        (folder / "known_hosts").write_text(f"[127.0.0.1]:{self.ssh} {(folder / 'host.pub').read_text()}")
        self._run("cert", "--host", "127.0.0.1", "--ca")
        self._run("migrate")
        self._run("admin", "user", "create", "--username=acme", "--email=a@example.com", "--random-password")
        self.token = self._run("admin", "user", "generate-access-token", "-u", "acme", "--scopes=all", "--raw").split()[
            -1
        ]
        with (folder / "log").open("w") as log:
            self._server = subprocess.Popen(self._command("web"), cwd=folder, stdout=log, stderr=log)
        until(self._is_up, "Gitea to start")
        self.call("POST", "/user/keys", title="client", key=(folder / "client.pub").read_text())
        options = f"-F none -i {folder}/client -o UserKnownHostsFile={folder}/known_hosts -o BatchMode=yes"
        self.environment = {"GITEA_TOKEN": self.token, "GIT_SSH_COMMAND": f"ssh {options}"}
        self.environment |= dict.fromkeys(["SSL_CERT_FILE", "GIT_SSL_CAINFO"], self.certificate)

    def call(self, method, path, **fields):
        headers = {"Authorization": f"token {self.token}", "Content-Type": "application/json"}
        request = urllib.request.Request(
            f"{self.site}/api/v1{path}", json.dumps(fields).encode() if fields else None, headers, method=method
        )
        with urllib.request.urlopen(request, context=ssl.create_default_context(cafile=self.certificate)) as response:
            return json.loads(response.read() or "null")

    def host(self, repo):
        """A private repository with the person's commits."""
        hosted = Hosted(self, f"acme/app-{next(self._names)}")
        self.call("POST", "/user/repos", name=hosted.name[5:], private=True, default_branch="trunk")
        repo.git("push", "-q", hosted.ssh, "trunk")
        until(lambda: not hosted.call("GET", "")["empty"], "Gitea to see the push")
        return hosted

    def close(self):
        self._server.kill()
        self._server.wait()

    def _is_up(self):
        assert self._server.poll() is None, (self.folder / "log").read_text()
        with suppress(OSError):
            return self.call("GET", "/version")

    def _command(self, *words):
        return ["gitea", "--work-path", self.folder, "--config", self.folder / "app.ini", *words]

    def _run(self, *words):
        done = subprocess.run(self._command(*words), cwd=self.folder, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout


class Hosted:
    def __init__(self, gitea, name):
        self.gitea, self.name = gitea, name
        self.url, self.ssh = f"{gitea.site}/{name}.git", f"ssh://git@127.0.0.1:{gitea.ssh}/{name}.git"
        self.settings = {"url": self.url, "forge": "gitea"}

    def call(self, method, path, **fields):
        return self.gitea.call(method, f"/repos/{self.name}{path}", **fields)

    def pulls(self):
        return self.call("GET", "/pulls?state=all&limit=50&sort=oldest")

    def branches(self):
        lines = git(self.gitea.folder, "ls-remote", "--heads", self.ssh).splitlines()
        return {line.partition("refs/heads/")[2]: line.split()[0] for line in lines}


class MockGitHub(ThreadingHTTPServer):
    """The routes for pull requests, as docs.github.com/rest/pulls gives them, beside a bare repository."""

    token = "the-mock-forge-token"

    def __init__(self, repo, folder):
        super().__init__(("127.0.0.1", 0), _Routes)
        self.bare, self.pulls, self.faults = folder / "hub.git", [], []
        """A fault is a status with headers for the next POST, or None for one whose answer is lost."""
        git(folder, "clone", "-q", "--bare", repo.url, self.bare)
        forge = {"kind": "github", "api": f"http://127.0.0.1:{self.server_port}", "repo": "acme/app"}
        self.settings = {"url": f"file://{self.bare}", "forge": forge}
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def branches(self):
        listed = git(self.bare, "for-each-ref", "--format=%(refname:short) %(objectname)", "refs/heads")
        return dict(line.split() for line in listed.splitlines())

    def shown(self, pull):
        if pull["state"] == "open":
            pull["sha"] = self.branches()[pull["head"]]
        head, url = {"ref": pull["head"], "sha": pull["sha"]}, f"https://github.example/acme/app/pull/{pull['number']}"
        return pull | {"head": head, "base": {"ref": pull["base"]}, "html_url": url, "body": pull["body"] or None}


class _Routes(BaseHTTPRequestHandler):
    def do_GET(self):
        if (number := self.path.rpartition("/")[2]).isdigit():
            return self._answer(200, self.server.shown(self.server.pulls[int(number) - 1]))
        query = {name: value for name, [value] in parse_qs(urlsplit(self.path).query).items()}
        found = [
            self.server.shown(pull)
            for pull in self.server.pulls
            # GitHub ignores a head that has no owner.
            if (":" not in query.get("head", "") or query["head"] == f"acme:{pull['head']}")
            and query.get("base", pull["base"]) == pull["base"]
            and query.get("state", "open") in ("all", pull["state"])
        ]
        return self._answer(200, found)

    def do_POST(self):
        hub, fields = self.server, self._fields()
        fault = hub.faults.pop(0) if hub.faults else ()
        if fault:
            return self._answer(fault[0], {"message": "Not now"}, fault[1])
        exists = any(
            (it["head"], it["base"], it["state"]) == (fields["head"], fields["base"], "open") for it in hub.pulls
        )
        if exists or fields["head"] not in hub.branches() or len(fields["body"]) > 65536 or not fields["title"]:
            return self._answer(422, {"message": "Validation Failed"})
        hub.pulls.append(fields | {"number": len(hub.pulls) + 1, "state": "open"})
        return None if fault is None else self._answer(201, hub.shown(hub.pulls[-1]))

    def do_PATCH(self):
        pull = self.server.pulls[int(self.path.rpartition("/")[2]) - 1]
        pull |= self._fields()
        self._answer(200, self.server.shown(pull))

    def log_message(self, *_):
        pass

    def _fields(self):
        return json.loads(self.rfile.read(int(self.headers["Content-Length"])))

    def _answer(self, status, data, headers=()):
        if self.headers["Authorization"] != f"Bearer {self.server.token}":
            status, data = 401, {"message": "Bad credentials"}
        elif not self.path.startswith("/repos/acme/app/pulls"):
            status, data = 404, {"message": "Not Found"}
        self.send_response(status)
        for name, value in dict(headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(json.dumps(data).encode())
