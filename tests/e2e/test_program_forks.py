"""The cases of a Python program as forks of one interpreter: that they cannot tell, and cannot
reach each other through it."""

from textwrap import dedent

import pytest
from harness import policy
from test_programs import each, results

SEED = "print(hash('a'))"
SELF_PORTRAIT = """
    import sys
    print(list(sys.modules), sys.path, sorted(sys.path_importer_cache), sys.flags)
    print(sys.argv, sys.orig_argv, list(globals()), sys._getframe().f_back)
    print(dir(sys.modules["paddock_site"]), sys.modules["site"].execusercustomize.__module__)
    import gc, os, signal, threading
    print([item for item in os.environ.items() if item[0] != "HOSTNAME"])
    print([e for e in open("/proc/self/environ").read().split("\\0") if "HOSTNAME" not in e])
    for name in ("cmdline", "comm", "limits", "oom_score_adj"):
        print(repr(open(f"/proc/self/{name}").read()))
    print([line for line in open("/proc/self/status") if line.startswith(("SigB", "SigI", "SigC"))])
    print(os.readlink("/proc/self/exe"), os.listdir("/proc/self/fd"), os.nice(0), os.umask(0))
    print(os.getpgrp() == os.getsid(0) == os.getppid(), threading.get_native_id() == os.getpid())
    print(gc.isenabled(), gc.get_freeze_count(), gc.get_threshold())
    for stream in (sys.stdin, sys.stdout, sys.stderr):
        print(stream, stream.buffer, stream.seekable(), stream.line_buffering, stream.write_through)
        print(os.get_blocking(stream.fileno()), os.get_inheritable(stream.fileno()))
    print(sys.stdin.tell(), sys.stdin.read(), open("/dev/stdin").read())
    def depth(n):
        try:
            return depth(n + 1)
        except RecursionError:
            return n
    print(depth(0), len(bytearray(50 << 20)), len([bytes(999) for _ in range(50000)]))
    import ctypes
    print(ctypes.CDLL(None).prctl(3), ctypes.CDLL(None).prctl(4, 0, 0, 0, 0))
    raise KeyboardInterrupt
"""
# Each ends with something still to be done, and with its globals in a cycle.
ENDINGS = [
    "class A:\n  def __del__(self): print('gone')\na = A()",
    "class A:\n  __slots__ = ()\n  def __del__(self): print('gone')\na = A()",
    "class M(type):\n  def __del__(cls): print('gone')\nclass A(metaclass=M): pass",
    "import os\nclass A:\n  def __del__(self, w=os.write): w(1, b'gone')\nos.sep_ = A()",
    "out = open(1, 'w'); out.write('unflushed')",
    "def g():\n  try: yield\n  finally: print('closed')\nit = g(); next(it)",
    "import _weakref, os\nclass A: pass\na = A(); os.r = _weakref.ref(a, lambda r: print('gone'))",
    "import sys; out = sys.stdout; out.write('unflushed'); sys.stdout = None",
    "import sys; out = sys.stdout.detach(); out.write(b'unflushed')",
    "out = open(1, 'w'); out.write('old'); lists = [[] for _ in range(99999)]; del lists",
    "import gc; out = open(1, 'w'); out.write('old'); gc.freeze(); gc.unfreeze()",
    "import atexit; atexit.register(print, 'last'); print('first'); exit('why')",
    "import sys; sys.settrace(lambda frame, *_: print(frame.f_code.co_name))",
    "import sys; sys.setprofile(lambda frame, what, _: print(what, frame.f_code.co_name))",
    "import sys; print('unflushed'); sys.setrecursionlimit(4)",
    "import threading, time; threading.Thread(target=lambda: (time.sleep(0.1), print(1))).start()",
    "import os; print('unflushed'); os.close(1)",
    "import atexit, os; atexit.register(os.close, 1); atexit.register(print, 'x' * 99999)",
    "import atexit, os; atexit.register(print, 'lost'); atexit.register(os.close, 1)",
    "import atexit; atexit.register(print, 'unflushed')",
    "import atexit; atexit._run_exitfuncs(); print('goes on'); exit(4)",
    "import sys; sys.stdout.close()",
    "raise SystemExit(3)",
    "del __file__, __cached__; raise SystemExit(3)",
    "globals().clear(); raise SystemExit(3)",
    "sys.excepthook = lambda *_: sys.exit(5); 1 / 0",
    "sys.excepthook = lambda *_: vars(sys).pop('last_exc'); 1 / 0",
    "raise KeyboardInterrupt",
    "1 / 0",
    "(",
]
INHERITED = """
    import ctypes, os
    print(hash("a"))
    print(open("/proc/self/limits").read(), os.nice(0), os.sched_getaffinity(0))
    print(os.sched_getscheduler(0), open("/proc/self/oom_score_adj").read())
    for pid in (os.getpid(), os.getppid()):
        print([line for line in open(f"/proc/{pid}/status") if "Pnd" in line])
    print(ctypes.CDLL(None).syscall({"x86_64": 252, "aarch64": 31}[os.uname().machine], 1, 0))
    if os.path.exists("/proc/self/autogroup"):
        print(open("/proc/self/autogroup").read().split()[1:])
"""
MEDDLING = [
    "os.kill(parent, 9)",
    "os.kill(parent, 19)",
    "[os.kill(parent, number) for number in (1, 2, 10, 15, 17, 34)]",
    "resource.prlimit(parent, resource.RLIMIT_NOFILE, (9, 9))",
    "resource.prlimit(parent, resource.RLIMIT_NPROC, (0, 0))",
    "resource.prlimit(parent, resource.RLIMIT_AS, (0, 0))",
    "os.setpriority(os.PRIO_PGRP, 0, 19)",
    "os.sched_setaffinity(parent, [min(os.sched_getaffinity(0))])",
    "os.sched_setscheduler(parent, os.SCHED_BATCH, os.sched_param(0))",
    "ctypes.CDLL(None).syscall({'x86_64': 251, 'aarch64': 30}[os.uname()[4]], 1, parent, 3 << 13)",
    "open('/proc/self/autogroup', 'w').write('7')",
    "open(f'/proc/{parent}/oom_score_adj', 'w').write('999')",
]


def outcome(result):
    lines = result["stdout"].splitlines(keepends=True)
    return [result["status"], result["exit_code"], result["stderr"], *lines]


def seeds(daemon, count=3, **fields):
    return {result["stdout"] for result in results(daemon, SEED, cases=[{}] * count, **fields)}


def test_the_cases_of_one_program_share_a_hash_seed_and_no_random_state(daemon):
    first, second = seeds(daemon), seeds(daemon, env={"PYTHONUNBUFFERED": "", "OTHER": "1"})
    assert len(first) == len(second) == 1 and first != second
    assert seeds(daemon, env={"PYTHONHASHSEED": "1"}) == seeds(
        daemon, 1, env={"PYTHONHASHSEED": "1"}
    )
    code = """
        import numpy, os, random, ssl, tempfile, uuid
        print(random.random(), numpy.random.rand(), os.urandom(8).hex(), uuid.uuid4())
        print(ssl.RAND_bytes(8).hex(), tempfile.mktemp())
    """
    drawn = [word for r in results(daemon, code, cases=[{}] * 3) for word in r["stdout"].split()]
    assert len(set(drawn)) == 18


@pytest.mark.parametrize("env", [{}, {"PYTHONUNBUFFERED": "", "LC_ALL": "C", "TZ": "Asia/Tokyo"}])
@pytest.mark.parametrize("args", [[], ["-x", "", "é", "x" * 9000]], ids=["bare", "arguments"])
def test_a_fork_looks_like_a_new_interpreter(daemon, env, args):
    case = {"stdin": "input", "args": args}
    (started,) = results(daemon, SELF_PORTRAIT, cases=[case], env=env)
    assert started["stderr"].endswith("KeyboardInterrupt\n")
    forks = results(daemon, SELF_PORTRAIT, cases=[case, {"args": ["y" * 96000]}, case], env=env)
    assert forks[1]["stderr"] == started["stderr"]
    assert outcome(forks[0]) == outcome(forks[2]) == outcome(started)


def test_a_fork_ends_like_a_new_interpreter(daemon):
    code = "import sys\ndef cycle(): return lambda: 0\nexec(sys.argv[1])"
    cases, env = [{"args": [program]} for program in ENDINGS], {"PYTHONUNBUFFERED": ""}
    forked = results(daemon, code, cases=cases, env=env)
    started = results(daemon, code, cases=cases, env={**env, "PYTHONPATH": ""})
    for program, ours, theirs in zip(ENDINGS, forked, started, strict=True):
        assert outcome(ours) == outcome(theirs), program


def test_what_a_start_reads_of_the_program_s_is_read_for_every_case(daemon):
    site = ".local/lib/python3.13/site-packages"
    hook = "print(open('main.py').read()[:5], end=' ')"
    for fields in (
        {"files": {f"{site}/usercustomize.py": hook}},
        {"files": {f"{site}/a.pth": f"import os; {hook}"}},
        {"files": {"lib/sitecustomize.py": hook}, "env": {"PYTHONPATH": "lib"}},
        {"files": {"base/lib/python3.13/site-packages/usercustomize.py": hook}}
        | {"env": {"PYTHONUSERBASE": "/home/user/base"}},
    ):
        printed = seeds(daemon, **fields)
        assert len(printed) == 3 and all(each.startswith("print ") for each in printed), fields


def test_a_file_may_have_the_name_of_a_module_that_the_server_used(daemon):
    files = {"_ctypes.py": "print('mine')"}
    got = results(daemon, "import _ctypes", files=files, cases=[{}] * 3)
    assert [result["stdout"] for result in got] == ["mine\n"] * 3


def test_a_case_cannot_look_into_the_server(daemon):
    code = """
        import os
        for name in ("mem", "environ", "maps", "fd/0", "fd/3", "cwd/main.py"):
            try:
                open(f"/proc/{os.getppid()}/{name}", "rb")
                print(name)
            except PermissionError:
                pass
    """
    assert [outcome(r) for r in results(daemon, code, cases=[{}] * 3)] == [["ok", 0, ""]] * 3


def test_a_case_s_memory_has_nothing_of_an_earlier_one(daemon):
    code = """
        import re, sys
        print(kept := sys.stdin.read(), sys.argv, file=sys.stderr)
        with open("/proc/self/mem", "rb", 0) as memory:
            for start, end in re.findall(r"(\\w+)-(\\w+) rw", open("/proc/self/maps").read()):
                memory.seek(int(start, 16))
                if re.search(rb"zap[k]a7", memory.read(int(end, 16) - int(start, 16))):
                    print("found")
                    break
    """
    cases = [{"stdin": "zapka7"}, {}, {"args": ["zapka7"]}, {}]
    assert [r["stdout"] for r in results(daemon, code, cases=cases)] == ["found\n", ""] * 2


@pytest.mark.parametrize("meddling", MEDDLING)
def test_what_a_case_does_to_the_server_does_not_reach_the_next(daemon, meddling):
    meddler = f"import ctypes, os, resource; parent = os.getppid(); {meddling}"
    before, _, after, last = each(daemon, INHERITED, meddler, INHERITED, INHERITED, timeout_ms=2000)
    assert before["status"] == after["status"] == "ok"
    assert before["stdout"].partition("\n")[2] == after["stdout"].partition("\n")[2]
    assert after["stdout"] == last["stdout"], "the cases are forks again"


def test_a_program_that_kills_every_server_still_runs_every_case(daemon):
    code = "import os; print(input()); os.kill(os.getppid(), 9); __import__('time').sleep(9)"
    got = results(daemon, code, cases=[{"stdin": str(n)} for n in range(12)])
    assert [(r["stdout"], r["signal"]) for r in got] == [(f"{n}\n", 9) for n in range(12)]


def test_a_case_is_charged_for_itself_alone(daemon):
    work = """
        import time
        x = b"x" * (40 << 20)
        while time.process_time() < 0.4: pass
    """
    look = "import os, time; print(time.process_time() < 0.2, os.times().children_user)"
    heavy, endless, light = each(daemon, dedent(work), "while True: pass", look, cpu_ms=900)
    assert heavy["cpu_ms"] >= 400 and heavy["peak_memory_mb"] > 40
    assert endless["status"] == "cpu_timeout"
    assert light["stdout"] == "True 0.0\n"
    assert light["cpu_ms"] < 200 and 3 < light["peak_memory_mb"] < 20


@pytest.mark.docker
def test_a_full_disk_does_not_limit_the_next_fork(start_daemon):
    daemon = start_daemon({"disk": policy(limits="{workspace: 2MiB}", storage="{workspace: disk}")})
    fill = """
        import time
        for name in "abc": open(name, "w").write("x" * (1 << 20))
        time.sleep(1)
    """
    write = "open('a', 'w').write('x' * (1 << 20))"
    first, _, after = each(daemon, write, fill, write)
    assert first["status"] == after["status"] == "ok", after["stderr"]
