"""The main thread's registers, and what the kernel knows of it that is not in its memory."""

import ctypes
import os
import signal
from ctypes import byref, c_int, c_long, c_size_t, c_uint32, c_void_p

# PyDLL keeps the interpreter's lock during a call, so it is still held when a copy resumes.
_libc = ctypes.PyDLL(None)
_libc.pthread_self.restype = c_void_p

_SYS_SET_TID_ADDRESS, _SYS_SET_ROBUST_LIST, _SYS_GET_ROBUST_LIST = 218, 273, 274  # x86-64
_SIGACTION_SIZE = 152


class _Context(ctypes.Structure):
    """ucontext_t, as far as makecontext() needs it filled in."""

    _fields_ = (
        ("flags_and_link", c_void_p * 2),
        ("stack", c_void_p),
        ("stack_flags", c_int),
        ("stack_size", c_size_t),
        ("registers", ctypes.c_char * 4096),
    )


class Thread:
    """To resume a copy, set its thread pointer and call resume_function(resume_argument)."""

    def __init__(self) -> None:
        self._saved = _Context()
        self.pointer: int = _libc.pthread_self()
        self.resume_function = ctypes.cast(_libc.setcontext, c_void_p).value
        self.resume_argument = ctypes.addressof(self._saved)

    def stop_until_restored(self) -> None:
        """Stops this process, on a spare stack. Only a restored copy ever returns."""
        catchable = signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}
        actions = {
            int(number): ctypes.create_string_buffer(_SIGACTION_SIZE) for number in catchable
        }
        for number, action in actions.items():
            _libc.sigaction(number, None, action)
        robust_list, robust_size = c_void_p(), c_size_t()
        _libc.syscall(_SYS_GET_ROBUST_LIST, c_long(0), byref(robust_list), byref(robust_size))
        # glibc publishes where it keeps the thread's id for debuggers: size, count and offset.
        tid = c_int.from_address(
            self.pointer + (c_uint32 * 3).in_dll(_libc, "_thread_db_pthread_tid")[2]
        )

        stack, stopping = ctypes.create_string_buffer(16384), _Context()
        _libc.getcontext(byref(stopping))
        stopping.stack, stopping.stack_size = ctypes.addressof(stack), len(stack)
        _libc.makecontext(byref(stopping), _libc.kill, 2, os.getpid(), int(signal.SIGSTOP))
        _libc.swapcontext(byref(self._saved), byref(stopping))

        tid.value = _libc.syscall(_SYS_SET_TID_ADDRESS, byref(tid))
        _libc.syscall(_SYS_SET_ROBUST_LIST, robust_list, robust_size)
        for number, action in actions.items():
            _libc.sigaction(number, action, None)
