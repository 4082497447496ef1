"""Someone at a shell, with a home and a working folder of their own, who runs agentctl."""

import contextlib
import fcntl
import json
import os
import pty
import select
import struct
import subprocess
import termios

import pytest
from harness import BIN
from model_server import ModelServer

# Nothing listens on the discard port, so a request that goes astray fails at once, on loopback.
NOWHERE = "http://127.0.0.1:9"
MODEL_URLS = ["GOOGLE_GEMINI_BASE_URL", "OPENAI_BASE_URL", "ANTHROPIC_BASE_URL", "OLLAMA_HOST"]


class Terminal:
    """A program on a pseudo-terminal. `screen` is every byte that it has written."""

    def __init__(self, command, **options):
        self.fd, theirs = pty.openpty()
        fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("HHHH", 40, 100, 0, 0))
        self.process = subprocess.Popen(
            ["setsid", "--ctty", *command], stdin=theirs, stdout=theirs, stderr=theirs, **options
        )
        os.close(theirs)
        self.screen, self.position = b"", 0

    def read(self):
        assert select.select([self.fd], [], [], 30)[0], f"nothing more after {self.screen[-500:]}"
        with contextlib.suppress(OSError):
            more = os.read(self.fd, 65536)
            self.screen += more
            return more

    def expect(self, text):
        while (found := self.screen.find(text.encode(), self.position)) < 0:
            assert self.read(), f"no {text!r} in {self.screen[self.position :]}"
        self.position = found + len(text.encode())

    def type(self, keys):
        os.write(self.fd, keys.encode())

    def finish(self):
        while self.read():
            pass
        os.close(self.fd)
        return self.process.wait()


class User:
    def __init__(self, home, daemon):
        self.folder, self.data = home / "work", home / "work/data"
        self.data.mkdir(parents=True)
        self.config = home / ".config/paddock"
        self.env = {
            name: os.environ[name] for name in os.environ if name.endswith(("PATH", "SAN_OPTIONS"))
        }
        self.env |= {"HOME": str(home), "TERM": "xterm", **dict.fromkeys(MODEL_URLS, NOWHERE)}
        self.model, self.servers, self.processes = None, [], []
        self.policy = "small"  # the cheapest to start; None is the default one
        self.use_daemon(daemon)

    def use_daemon(self, daemon):
        self.daemon = daemon
        self.env |= {"PADDOCK_URL": daemon.url, "PADDOCK_API_KEY": daemon.key}

    def use_model(self, provider):
        if self.model:
            for name in (self.model.dialect.key_variable, *dict(self.model.dialect.settings)):
                del self.env[name]
        self.model = ModelServer(provider)
        self.servers.append(self.model)
        self.env |= self.model.env
        return self.model

    def write(self, name, content):
        path = self.data / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    def options(self, env):
        merged = {name: value for name, value in (self.env | (env or {})).items() if value}
        return {"cwd": self.folder, "env": merged}

    def run(self, *arguments, status=0, env=None, input=""):
        """`env` adds variables, and removes those that it gives as None."""
        command = [BIN / "agentctl", *arguments]
        done = subprocess.run(
            command, input=input, capture_output=True, text=True, **self.options(env)
        )
        assert not (self.model and self.model.violations), self.model.violations[0]
        assert done.returncode == status and "Sanitizer" not in done.stderr, (
            done.stdout + done.stderr
        )
        return done

    def json(self, *arguments, **options):
        return json.loads(self.run(*arguments, "--json", **options).stdout)

    def start(self, *arguments):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        self.processes.append(
            subprocess.Popen([BIN / "agentctl", *arguments], **pipes, **self.options({}))
        )
        return self.processes[-1]

    def terminal(self, *arguments, env=None):
        terminal = Terminal([BIN / "agentctl", *arguments], **self.options(env))
        self.processes.append(terminal.process)
        return terminal

    def ask(self, script, *arguments, question="What is in the data?", **options):
        """Asks while the model plays the script, which must be played to its end."""
        if not self.model:
            self.use_model("openai")
        self.model.script[:] = script
        policy = ["--policy", self.policy] if self.policy else []
        done = self.run("ask", *policy, *arguments, question, **options)
        assert not self.model.script, done.stderr
        return done

    @property
    def last_request(self):
        return self.model.requests[-1]

    def thread_folder(self, name):
        return self.config.parents[1] / ".local/state/paddock/threads" / name

    def thread(self, name):
        return json.loads((self.thread_folder(name) / "thread.json").read_text())

    def session_of(self, thread):
        session = self.thread(thread)["sandbox"]["session"]
        return self.daemon.http.get(f"/api/v1/sessions/{session}").json()

    def end_session_of(self, thread):
        self.run("sessions", "kill", self.session_of(thread)["id"])

    def leave(self):
        for process in self.processes:
            process.kill()
            process.communicate()
        for file in self.config.parents[1].glob(".local/state/paddock/threads/*/thread.json"):
            with contextlib.suppress(
                Exception
            ):  # a damaged thread, or a private daemon that is gone
                session = json.loads(file.read_text())["sandbox"]["session"]
                self.daemon.http.delete(f"/api/v1/sessions/{session}")
        for server in self.servers:
            server.stop()


@pytest.fixture
def user(tmp_path, daemon):
    someone = User(tmp_path, daemon)
    yield someone
    someone.leave()
