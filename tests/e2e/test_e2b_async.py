"""The asynchronous SDK, which has its own transport and watches folders with a stream."""

import asyncio

import pytest
from e2b import (
    FileNotFoundException,
    FilesystemEventType,
    PtySize,
    SandboxQuery,
    TimeoutException,
)
from e2b_code_interpreter import AsyncSandbox


async def use_code(sandbox):
    lines = []
    execution = await sandbox.run_code("print('hi'); x = 2; x", on_stdout=lines.append)
    assert (execution.text, [message.line for message in lines]) == ("2", ["hi\n"])
    with pytest.raises(TimeoutException):
        await sandbox.run_code("import time; time.sleep(200)", timeout=0.5)
    context = await sandbox.create_code_context(language="bash", cwd="/tmp")
    assert context in await sandbox.list_code_contexts()
    await sandbox.restart_code_context(context)
    assert (await sandbox.run_code("pwd", context=context)).logs.stdout == ["/tmp\n"]
    await sandbox.remove_code_context(context)


async def use_files(sandbox):
    async def chunks():
        yield b"one "
        yield b"two"

    files, events = sandbox.files, asyncio.Queue()
    assert await files.make_dir("d/e")
    watch = await files.watch_dir("d", events.put_nowait, recursive=True, include_entry=True)
    await files.write("d/e/a", chunks(), gzip=True)
    while (event := await events.get()).type != FilesystemEventType.WRITE:
        pass
    assert (event.name, event.entry.size) == ("e/a", 7)
    await watch.stop()
    with pytest.raises(FileNotFoundException):
        await files.watch_dir("missing", print)

    await files.write_files([{"path": "d/b", "data": "b"}, {"path": "d/c", "data": b"c"}])
    await files.rename("d/e/a", "d/a")
    await files.remove("d/e")
    assert [entry.name for entry in await files.list("d")] == ["a", "b", "c"]
    assert await files.read("d/a") == "one two" and (await files.get_info("d/b")).size == 1
    assert not await files.exists("d/e")


async def use_commands(sandbox):
    commands, screen = sandbox.commands, []
    cat = await commands.run("cat", background=True, stdin=True)
    assert cat.pid in [process.pid for process in await commands.list()]
    again = await commands.connect(cat.pid)
    await commands.send_stdin(cat.pid, "a")
    async with commands.stream_input(cat.pid) as stream:
        await stream.send("b")
        await stream.send("c")
    await commands.close_stdin(cat.pid)
    assert (await cat.wait()).stdout == (await again.wait()).stdout == "abc"
    assert not await commands.kill(cat.pid)

    terminal = await sandbox.pty.create(PtySize(rows=24, cols=80), screen.append)
    await sandbox.pty.resize(terminal.pid, PtySize(rows=31, cols=99))
    await sandbox.pty.send_stdin(terminal.pid, b"stty size; exit\n")
    await terminal.wait()
    assert b"31 99" in b"".join(screen)


def test_every_call(e2b_daemon):
    async def main():
        async with await AsyncSandbox.create(metadata={"kind": "async"}) as sandbox:
            await asyncio.gather(use_code(sandbox), use_files(sandbox), use_commands(sandbox))
            await sandbox.set_timeout(500)
            assert (await sandbox.get_metrics())[0].mem_used > 0
            assert await sandbox.pause() and not await sandbox.is_running()
            listed = await AsyncSandbox.list(SandboxQuery(metadata={"kind": "async"})).next_items()
            assert [info.sandbox_id for info in listed] == [sandbox.sandbox_id]
            resumed = await AsyncSandbox.connect(sandbox.sandbox_id)
            assert (await resumed.run_code("x")).text == "2"
            assert (await resumed.get_info()).state.value == "running"
        assert not await sandbox.is_running()

    asyncio.run(main())
