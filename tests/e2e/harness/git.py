"""Repositories, and a server for them."""
import os
import subprocess

GIT_ENVIRONMENT = {
    "PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1", "GIT_TERMINAL_PROMPT": "0",
    **{f"GIT_{role}_{part}": value for role in ("AUTHOR", "COMMITTER")
       for part, value in (("NAME", "Test"), ("EMAIL", "test@git.test"))},
}


def git(folder, *arguments):
    """Runs git without the proxy."""
    return subprocess.run(["git", "-C", folder, *arguments], env=GIT_ENVIRONMENT, check=True,
                          capture_output=True, text=True).stdout.strip()


def commit(folder, name, contents):
    (folder / name).write_bytes(contents)
    git(folder, "add", name)
    git(folder, "commit", "-m", f"Add {name}")
    return git(folder, "rev-parse", "HEAD")


def serve_git(root, wire, request):
    """Answers a request, whose body has been read, for a repository in `root`."""
    path, _, query = request.target.partition("?")
    output = subprocess.run(["git", "http-backend"], input=request.body, env={
        **GIT_ENVIRONMENT, "GIT_PROJECT_ROOT": root, "GIT_HTTP_EXPORT_ALL": "1",
        "REMOTE_USER": "robot", "REQUEST_METHOD": request.method, "PATH_INFO": path,
        "QUERY_STRING": query, "CONTENT_TYPE": request.get("Content-Type") or "",
        "HTTP_CONTENT_ENCODING": request.get("Content-Encoding") or "",
        "GIT_PROTOCOL": request.get("Git-Protocol") or "",
    }, capture_output=True, check=True).stdout
    fields, _, body = output.partition(b"\r\n\r\n")
    wire.send(b"HTTP/1.1 200 OK\r\n%s\r\nTransfer-Encoding: chunked\r\n\r\n" % fields)
    for at in range(0, len(body), 50_000):
        wire.send_chunk(body[at:at + 50_000])
    wire.send_chunk(b"")
