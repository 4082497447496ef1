"""Bash's kernel, with a cell in the guest's place."""

import json

DRIVER = """
import json, os, signal, socket, struct, subprocess, sys, time
ours, theirs = socket.socketpair()
command = f"exec python -P -m paddock_bash 3<&{theirs.fileno()}"
kernel = subprocess.Popen(["bash", "-c", command], pass_fds=[theirs.fileno()])
messages = ours.makefile("rb")

def receive():
    _, length = struct.unpack("<cI", messages.read(5))
    return json.loads(messages.read(length))

def bash(code, interrupt=False, **cell_env):
    cell = {"code": code, "env": {}, "cell_env": cell_env, "execution_count": 1}
    body = json.dumps(cell).encode()
    ours.sendall(struct.pack("<cI", b"C", len(body)) + body)
    receive()
    if interrupt:
        while not os.path.exists("/tmp/begun"): time.sleep(0.01)
        kernel.send_signal(signal.SIGINT)
    error = receive()["error"]
    print(error and error["traceback"], end="", file=sys.stderr)

receive()
"""


def test_state_outlives_failures_exits_and_interrupts(session):
    def bash(code, **options):
        execution = session.run(f"bash({code!r}, **json.loads({json.dumps(options)!r}))")
        return execution["stdout"], execution["stderr"]

    assert session.run(DRIVER)["error"] is None
    assert bash("x='a b'; greet() { echo hi; }; cd /tmp") == ("", "None")
    assert bash("set -e; false; echo no") == ("", "CalledProcessError: exit status 1")
    assert bash("y=2; exit 3") == ("", "CalledProcessError: exit status 3")
    stopped = bash("z=3; touch begun; while :; do sleep 0.1; done; echo no", interrupt=True)
    assert stopped == ("", "KeyboardInterrupt")
    assert bash('echo "$x" $y $z $PWD $ONCE; greet; cat', ONCE="1") == (
        "a b 2 3 /tmp 1\nhi\n",
        "None",
    )
    assert bash("echo ${ONCE-unset}") == ("unset\n", "None")
    assert bash("echo (", ONCE="2")[1].endswith("exit status 2")
    assert bash("echo $ONCE", ONCE="2") == ("2\n", "None")
