"""A fork of the kernel, taken between cells, that carries on if the next cell kills the kernel.

It shares the kernel's descriptors to the guest, and leaves them alone until the guest signals it.
"""

import contextlib
import gc
import os
import signal

from . import forks, held_files, native, streams
from .cell import Carried
from .channel import Channel, Kind, encode

TAKE_OVER, SAVE = signal.SIGUSR1, signal.SIGUSR2
GUEST = 1
NO_ROLLBACK = (
    "[The variables could not be rolled back: the cell changed {}, and a connection from before it "
    "would have damaged that file. Connect again.]\n"
)


class Standby:
    def __init__(self, language: Carried, channel: Channel) -> None:
        self._language, self._channel = language, channel
        self._pid = 0

    def forget(self) -> None:
        """The variables are about to change. The guest ends it."""
        self._pid = 0

    def exists(self) -> bool:
        with contextlib.suppress(OSError):
            return self._pid > 0 and os.getsid(self._pid) == self._pid
        return False

    def make(self, address: str) -> bool:
        """False in the standby, once it is the kernel. With no room, there is simply none."""
        collects = gc.isenabled()
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, [])
        shared = {self._channel.descriptor, *streams.own_descriptors()}
        try:
            name, threads = forks.own_name(), len(native.thread_ids())
            with self._channel.kept_in_forks(), self._language.kept_in_forks():
                self._pid = forks.detach("paddock-standby", shared)
        except OSError:
            return True
        if self._pid:
            self._channel.send(Kind.STANDBY, encode({"pid": self._pid}))
            return True
        self._wait(address)
        if path := held_files.catch_up():
            os.write(2, os.fsencode(NO_ROLLBACK.format(path)))
            os._exit(1)
        forks.rename(name)
        native.revive_pools(threads)
        self._language.take_over()
        while signal.sigtimedwait(forks.ALL_SIGNALS, 0):
            pass  # they were meant for the cell that has ended
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        if collects:
            gc.enable()
        self._channel.discard_unread()
        self._channel.send(Kind.READY, b"{}")
        return False

    def _wait(self, address: str) -> None:
        while True:
            order = signal.sigwaitinfo([TAKE_OVER, SAVE])
            if order.si_pid == GUEST and order.si_signo == TAKE_OVER:
                return
            if order.si_pid == GUEST:
                self._language.save(address)
