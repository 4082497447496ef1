"""What threads, tasks and processes do after their cell is delivered, and marked."""

from harness import eventually

WAIT = """
import os, threading, time
def wait(name):
    while not os.path.exists(name): time.sleep(0.01)
"""


def let_it_finish(session):
    session.put("go", b"")
    eventually(lambda: session.http.get(session.file_url("done")).status_code == 200)


def test_output_between_cells_comes_with_the_next_one(small):
    small.run(
        f"{WAIT}def fail(): wait('go'); print('from a thread'); 1 / 0\n"
        "thread = threading.Thread(target=fail); thread.start()\n"
        "def then(): thread.join(); os.system('echo from a process; touch done')\n"
        "threading.Thread(target=then).start()"
    )
    let_it_finish(small)
    later = small.run("print('mine')")
    assert (later["status"], later["stdout"]) == ("ok", "mine\n")
    assert later["stderr"].startswith("[Output of earlier work since the last cell:]\n")
    assert "[earlier work, cell 1] from a thread\n" in later["stderr"]
    assert "[earlier work, cell 1] ZeroDivisionError" in later["stderr"]
    assert later["stderr"].endswith("from a process\n[End of earlier output.]\n")
    assert small.run("1")["stderr"] == ""


def test_a_flood_between_cells_keeps_its_end_and_says_so(small):
    small.run("!(until [ -e go ]; do sleep .01; done; seq 500000; touch done) &")
    let_it_finish(small)
    later = small.run("print('mine')")
    assert later["truncated"] and later["stdout"] == "mine\n"
    assert "less its first" in later["stderr"] and "\n500000\n" in later["stderr"]


def test_a_thread_or_a_task_is_marked_during_a_later_cell(small):
    small.run(
        "import asyncio, threading\n"
        "go, tick = threading.Event(), asyncio.Event()\n"
        "def work(): go.wait(); print('a', end=''); print('b\\nc'); raise KeyError('late')\n"
        "async def step(): await tick.wait(); print('task')\n"
        "thread = threading.Thread(target=work); thread.start(); task = asyncio.create_task(step())"
    )
    later = small.run("go.set(); thread.join(); tick.set(); await task; print('mine')")
    lines = [line.removeprefix("[earlier work, cell 1] ") for line in later["stderr"].splitlines()]
    assert (later["status"], later["stdout"]) == ("ok", "mine\n")
    assert lines[:2] == ["ab", "c"] and lines[-2:] == ["KeyError: 'late'", "task"]
    assert later["stderr"].count("[earlier work, cell 1] ") == len(lines)

    small.run(
        "from concurrent.futures import ThreadPoolExecutor\n"
        "from multiprocessing.pool import ThreadPool\n"
        "executor, pool = ThreadPoolExecutor(1), ThreadPool(1); executor.submit(int).result()"
    )
    jobs = small.run("executor.submit(print, 1).result(); pool.apply(print, [2])")
    assert (jobs["stdout"], jobs["stderr"]) == ("1\n2\n", "")


def test_a_picture_shown_between_cells_is_saved(small):
    small.run(
        f"{WAIT}from PIL import Image\n"
        "def show(): wait('go'); display(Image.new('L', (2, 2))); open('done', 'w')\n"
        "threading.Thread(target=show).start()"
    )
    let_it_finish(small)
    assert "is in /home/user/results/cell-1-1.png" in small.run("1")["stderr"]
    assert small.get("results/cell-1-1.png").startswith(b"\x89PNG")
