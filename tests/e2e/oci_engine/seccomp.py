"""A process's seccomp filter, read from the kernel and run on calls of our choice."""

import ctypes
import operator
import os
import struct

SEIZE, INTERRUPT, DETACH, GET_FILTER, WAIT_ALL = 0x4206, 0x4207, 17, 0x420C, 0x40000000
ALLOW = 0x7FFF0000
LOAD, AND, JUMP, RETURN = 0x20, 0x54, 0x05, 0x06
TESTS = {0x15: operator.eq, 0x25: operator.gt, 0x35: operator.ge, 0x45: operator.and_}
libc = ctypes.CDLL(None, use_errno=True)


def ptrace(request, pid, address=0, data=None):
    result = libc.ptrace(request, pid, ctypes.c_void_p(address), data)
    assert result >= 0, os.strerror(ctypes.get_errno())
    return result


def filter_of(pid):
    ptrace(SEIZE, pid)
    ptrace(INTERRUPT, pid)
    os.waitpid(pid, WAIT_ALL)
    try:
        program = ctypes.create_string_buffer(8 * ptrace(GET_FILTER, pid))
        ptrace(GET_FILTER, pid, data=program)
    finally:
        ptrace(DETACH, pid)
    return list(struct.iter_unpack("HBBI", program.raw))


def allows(program, architecture, number, argument):
    call = struct.pack("IIQQ40x", number, architecture, 0, argument)
    at = value = 0
    while True:
        code, if_true, if_false, constant = program[at]
        at += 1
        if code == RETURN:
            return constant == ALLOW
        if code == LOAD:
            (value,) = struct.unpack_from("I", call, constant)
        elif code == AND:
            value &= constant
        elif code == JUMP:
            at += constant
        else:
            at += if_true if TESTS[code](value, constant) else if_false
