"""A real container's guest, with the test in the daemon's place on the channel."""

import json
import os
import queue
import struct
import subprocess
import threading
from dataclasses import dataclass, field

from harness import IMAGE, docker

HELLO, OPEN, DATA, STDERR, EVENT, EVENT_PART, CREDIT, END, CANCEL, REPLY = range(1, 11)
HEADER = struct.Struct("<BBII")
PIECE = struct.Struct("<cI")
WINDOW, PAYLOAD = 1 << 20, 256 << 10

# What the daemon asks of Docker, by guard.
LOCKDOWN = {
    "user": ["--user=61000:61000"],
    "capabilities": ["--cap-drop=ALL"],
    "privileges": ["--security-opt=no-new-privileges"],
    "root": ["--read-only"],
    "network": ["--network=none"],
    "memory": ["--memory=256m", "--memory-swap=256m"],
    "processes": ["--pids-limit=64", "--ulimit=nofile=4096"],
    "workspace": ["--tmpfs=/home/user:exec,size=32m,nr_inodes=2048,uid=61000,gid=61000"],
    "tmp": ["--tmpfs=/tmp:exec,size=16m,mode=1777"],
    "input": ["--interactive"],
}


def memory(mebibytes):
    return [f"--memory={mebibytes}m", f"--memory-swap={mebibytes}m"]


def workspace(mebibytes):
    return [f"--tmpfs=/home/user:exec,size={mebibytes}m,nr_inodes=20000,uid=61000,gid=61000"]


def run_command(name, **options):
    """`docker run` under the lock-down, with `options` added to it or in place of its guards."""
    flags = [flag for flags in {**LOCKDOWN, **options}.values() for flag in flags]
    return ["docker", "run", "--rm", "--log-driver=none", f"--name={name}", *flags, IMAGE]


def new_name():
    return f"paddock-test-guest-{os.urandom(6).hex()}"


@dataclass
class Stream:
    channel: "Channel"
    id: int
    credit: int = WINDOW
    renews: bool = True  # whether it grants the guest credit for what it has read
    output: bytearray = field(default_factory=bytearray)
    errors: bytearray = field(default_factory=bytearray)
    events: list = field(default_factory=list)
    reply: dict | None = None

    def write(self, data):
        for at in range(0, len(data), PAYLOAD):
            piece = data[at : at + PAYLOAD]
            self.channel.until(lambda: self.credit >= PAYLOAD or self.has_closed())
            if self.has_closed():
                break
            self.credit -= len(piece)
            self.channel.send(DATA, self.id, piece)
        return self

    def end(self):
        self.channel.send(END, self.id)
        return self

    def cancel(self):
        self.channel.send(CANCEL, self.id)

    def grant(self, size):
        self.channel.send(CREDIT, self.id, struct.pack("<I", size))

    def has_closed(self):
        return self.reply is not None

    def wait(self):
        self.channel.until(self.has_closed)
        return self.reply

    def receive(self, kind, payload):
        if kind == CREDIT:
            self.credit += struct.unpack("<I", payload)[0]
        elif kind == REPLY:
            self.reply = json.loads(payload)
        else:
            if kind == EVENT:
                self.events.append(json.loads(payload))
            else:
                {DATA: self.output, STDERR: self.errors}[kind].extend(payload)
            if self.renews:
                self.grant(len(payload))


@dataclass
class Save:
    """What the daemon would store."""

    id: str | None
    pieces: list
    sent: int = 0  # the bytes of its new pieces
    reply: dict | None = None

    @classmethod
    def of(cls, stream, id=None, base=None):
        assert "error" not in stream.wait(), stream.reply
        save, at = cls(id, [], reply=stream.reply), 0
        while at < len(stream.output):
            kind, number = PIECE.unpack_from(stream.output, at)
            at += PIECE.size
            if kind == b"R":
                save.pieces.append(base.pieces[number])
                continue
            assert kind == b"N" and 0 < number <= 1 << 20
            save.pieces.append(bytes(stream.output[at : at + number]))
            save.sent += number
            at += number
        return save

    def stream(self):
        return b"".join(PIECE.pack(b"N", len(piece)) + piece for piece in self.pieces)


class Channel:
    """Talks over the standard input and output of a command."""

    def __init__(self, command):
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.frames = queue.Queue()
        self.streams = {}
        threading.Thread(target=self._read, daemon=True).start()

    def _read(self):
        with self.process.stdout as output:
            while header := output.read(HEADER.size):
                _, kind, stream, length = HEADER.unpack(header)
                self.frames.put((kind, stream, output.read(length + 1)[:-1]))
        self.frames.put(None)

    def _next(self):
        frame = self.frames.get(timeout=120)
        assert frame, "the connection ended"
        return frame

    def send(self, kind, stream, payload=b""):
        self.process.stdin.write(HEADER.pack(0xA7, kind, stream, len(payload)) + payload + b"\x5a")
        self.process.stdin.flush()

    def hello(self):
        nonce = os.urandom(16)
        self.send(HELLO, 0, nonce)
        assert self._next() == (HELLO, 0, nonce + struct.pack("<I", 1))
        return self

    def until(self, condition):
        while not condition():
            kind, stream, payload = self._next()
            self.streams[stream].receive(kind, payload)

    def open(self, op, **fields):
        stream = Stream(self, len(self.streams) + 1)
        self.streams[stream.id] = stream
        self.send(OPEN, stream.id, json.dumps({"op": op, **fields}).encode())
        return stream

    def ask(self, op, **fields):
        return self.open(op, **fields).wait()

    def lease(self, expires_in_ms=600_000, **terms):
        limits = {"output_limit": 1 << 20, "results_limit": 1 << 20}
        assert self.ask("lease", expires_in_ms=expires_in_ms, **limits, **terms) == {}
        return self

    def start_cell(self, code, **fields):
        fields = {"cell": os.urandom(8).hex(), "timeout_ms": 100_000, **fields}
        return self.open("cell.run", **fields).write(code.encode()).end()

    def printed(self, code, **fields):
        """What a cell that must succeed prints."""
        cell = self.start_cell(code, **fields)
        assert cell.wait().get("status") == "ok", (cell.reply, cell.errors)
        return cell.output.decode().strip()

    def shell(self, script):
        """What a script that must succeed prints."""
        command = self.open("command.start", argv=["bash", "-ec", script])
        assert command.wait().get("exit_code") == 0, (command.reply, command.errors)
        return command.output.decode(errors="surrogateescape").strip()

    def start_save(self, **fields):
        return self.open("state.save", **{"last": False, "timeout_ms": 60_000, **fields})

    def save(self, base=None, **fields):
        """A save that must succeed. `base` is an earlier one."""
        fields = {"id": os.urandom(8).hex(), **({"base": base.id} if base else {}), **fields}
        return Save.of(self.start_save(**fields), fields["id"], base)

    def load(self, save, **fields):
        fields = {"id": save.id, "is_copy": False, "timeout_ms": 60_000, **fields}
        return self.open("state.load", **fields).write(save.stream()).end().wait()

    def close(self):
        self.process.kill()
        self.process.wait()


class Guest(Channel):
    """A new container, attached to as the daemon is, and leased."""

    def __init__(self, terms=None, **options):
        self.terms = terms or {}
        self.container = new_name()
        super().__init__(run_command(self.container, **options))

    def __enter__(self):
        try:
            return self.hello().lease(**self.terms)
        except BaseException:
            self.__exit__()
            raise

    def __exit__(self, *exception):
        docker("rm", "--force", "--volumes", self.container, check=False)
        self.close()
