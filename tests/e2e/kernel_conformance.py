"""Plays the guest's part on descriptor 3, in a container: python -c THIS LANGUAGE SAMPLES"""

import json
import os
import select
import signal
import socket
import struct
import subprocess
import sys
from pathlib import Path

HEADER = struct.Struct("<cI")
KINDS = {"out_of_memory", "disk_full", "too_many_processes", "other"}


class Kernel:
    def __init__(self, language):
        manifest = json.loads(Path("/opt/paddock/kernels", language, "kernel.json").read_text())
        self.socket, theirs = socket.socketpair()
        self.process = subprocess.Popen(
            ["bash", "-c", 'exec "$@" 3<&0 </dev/null', "bash", *manifest["command"]],
            stdin=theirs,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            bufsize=0,
        )
        theirs.close()
        self.socket.settimeout(60)
        self.messages = self.socket.makefile("rb")
        self.count = 0

    def send(self, kind, body=None):
        text = json.dumps(body).encode() if body else b""
        self.socket.sendall(HEADER.pack(kind, len(text)) + text)

    def receive(self, expected):
        kind, length = HEADER.unpack(self.messages.read(HEADER.size))
        assert kind == expected, (kind, expected)
        return json.loads(self.messages.read(length) or "null")

    def begin(self, code, **fields):
        cell = {"code": code, "env": {}, "cell_env": {}, "allowed_imports": None}
        cell |= {"results_limit": 1 << 20, "chart_data": False, "has_input": False}
        cell |= {"execution_count": self.count + 1, "standby": False, "address": "nowhere"}
        self.send(b"C", cell | fields | {"a_later_field": 1})
        self.receive(b"S")
        self.count += 1

    def finish(self):
        """The error, and the two outputs, which must be in their pipes by now."""
        report = self.receive(b"F")
        assert (report["execution_count"], report["truncated"]) == (self.count, False), report
        assert report["children_peak_kb"] >= 0
        if error := report["error"]:
            assert error["kind"] in KINDS and error["name"], error
            assert isinstance(error["value"], str) and error["name"] in error["traceback"], error
        return error, waiting_in(self.process.stdout), waiting_in(self.process.stderr)

    def run(self, code, **fields):
        self.begin(code, **fields)
        return self.finish()


def waiting_in(pipe):
    return pipe.read(65536).decode() if select.select([pipe], [], [], 0)[0] else ""


def check_output_and_state(kernel, samples):
    assert kernel.run(samples["print_out_and_err"]) == (None, "out\n", "err\n")
    assert kernel.run("") == (None, "", "")
    assert kernel.run(samples["remember_42"]) == (None, "", "")
    assert kernel.run(samples["fail"])[0]["kind"] == "other"
    assert kernel.run(samples["print_remembered"]) == (None, "42\n", "")


def check_environment(kernel, samples):
    code, session = samples["print_variable_a_and_b"], {"A": "é"}
    assert kernel.run(code, env=session, cell_env={"B": "b"}) == (None, "éb\n", "")
    assert kernel.run(code, env=session) == (None, "é\n", "")


def check_interrupts(kernel, samples):
    kernel.run(samples["remember_42"])
    kernel.process.send_signal(signal.SIGINT)  # between cells it means nothing
    kernel.begin(samples["print_then_loop"])
    assert kernel.process.stdout.readline() == b"looping\n"
    kernel.process.send_signal(signal.SIGINT)
    assert kernel.finish()[0]["kind"] == "other"
    assert kernel.run(samples["print_remembered"]) == (None, "42\n", "")


def check_input(kernel, samples):
    for text in ("first\n", "second\n"):
        kernel.begin(samples["print_input"], has_input=True)
        with open(f"/proc/{kernel.process.pid}/fd/0", "w") as pipe:
            assert os.readlink(pipe.name).startswith("pipe:")
            pipe.write(text)
            kernel.send(b"A")
        assert kernel.finish() == (None, text, "")
        assert kernel.run(samples["print_input"]) == (None, "", "")


def check_results(kernel, samples):
    kernel.begin(samples["show_42"])
    result = kernel.receive(b"D")
    assert (result["main"], result["bundle"]["text/plain"]) == (True, "42")
    assert not select.select([kernel.socket], [], [], 0.1)[0], "it did not wait for the answer"
    kernel.send(b"A")
    assert kernel.finish() == (None, "", "")


def main(language, samples):
    kernel = Kernel(language)
    ready = kernel.receive(b"R")
    assert (ready["start"], ready["problem"]) == ("import", None), ready
    for check in (check_output_and_state, check_environment, check_interrupts, check_input):
        check(kernel, samples)
    if "show_42" in samples:
        check_results(kernel, samples)
    kernel.socket.shutdown(socket.SHUT_RDWR)
    kernel.process.wait(60)
    print("conforms")


main(sys.argv[1], json.loads(sys.argv[2]))
