"""As much of the Hugging Face hub as its client needs to download one model, on loopback."""

import hashlib
import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

NAME = "someone/model"


def commit_of(revision):
    return hashlib.sha1(revision.encode()).hexdigest()


class Hub(ThreadingHTTPServer):
    def __init__(self, revisions, home):
        super().__init__(("127.0.0.1", 0), Handler)
        self.revisions = revisions
        self.downloaded = set()
        self.env = {
            "HF_ENDPOINT": f"http://127.0.0.1:{self.server_port}",
            "HF_HOME": str(home),
            "HF_HUB_CACHE": str(home / "hub"),
            "HF_HUB_OFFLINE": "0",
        }

    def find(self, wanted):
        """Return the commit and the files of a revision or a commit, or None."""
        for revision, folder in self.revisions.items():
            if wanted in (revision, commit_of(revision)):
                return commit_of(revision), {
                    path.name: path.read_bytes() for path in folder.iterdir()
                }
        return None


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        path = urlsplit(self.path).path.removeprefix("/api/models").removeprefix(f"/{NAME}/")
        request, revision, *file = map(unquote, path.split("/"))
        found = self.server.find(revision)
        if found is None:
            return self.reply(b"", 404, {"X-Error-Code": "RevisionNotFound"})
        commit, files = found
        if request == "revision":
            siblings = [{"rfilename": name} for name in files]
            return self.reply(
                json.dumps({"id": NAME, "sha": commit, "siblings": siblings}).encode()
            )
        hashes = {name: hashlib.sha1(content).hexdigest() for name, content in files.items()}
        if request == "tree":
            tree = [
                {"type": "file", "path": x, "size": len(files[x]), "oid": hashes[x]} for x in files
            ]
            return self.reply(json.dumps(tree).encode())
        (name,) = file
        self.server.downloaded.add(name)
        return self.reply(
            files[name], headers={"X-Repo-Commit": commit, "ETag": f'"{hashes[name]}"'}
        )

    do_HEAD = do_GET

    def reply(self, body, status=200, headers=None):
        self.send_response(status)
        for key, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(key, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def log_message(self, *arguments):
        pass


@contextmanager
def serving(revisions, home):
    """Serve `NAME`, with a folder for each revision. The hub's `env` points a process at it."""
    with Hub(revisions, home) as hub:
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        try:
            yield hub
        finally:
            hub.shutdown()
