"""Ends the process with a message, not a crash, when a file is cut short under its mapping.

Only C can do so: a handler in Python runs after the faulting instruction, which never completes.
"""

from libc.signal cimport SIGBUS
from libc.stdlib cimport malloc
from libc.string cimport strdup, strlen
from posix.signal cimport SA_SIGINFO, sigaction, sigaction_t, sigemptyset, siginfo_t
from posix.unistd cimport STDERR_FILENO, _exit, write

cdef struct Mapping:
    size_t start
    size_t size
    char* message
    Mapping* older

cdef Mapping* newest = NULL  # first in the search, since addresses are used again
cdef char* fallback = NULL
cdef int exit_status = 0


def exit_on_bus_error(int status, bytes message not None):
    """`message` is for a mapping that `describe` was not told of, such as another runtime's."""
    global fallback, exit_status
    cdef sigaction_t action
    fallback, exit_status = strdup(message), status
    action.sa_sigaction, action.sa_flags = on_bus_error, SA_SIGINFO
    sigemptyset(&action.sa_mask)
    sigaction(SIGBUS, &action, NULL)


def describe(size_t start, size_t size, bytes message not None):
    global newest
    cdef Mapping* mapping = <Mapping*>malloc(sizeof(Mapping)) if fallback else NULL
    if mapping:
        mapping[0] = Mapping(start, size, strdup(message), newest)
        newest = mapping


cdef void on_bus_error(int signal, siginfo_t* info, void* context) noexcept nogil:
    cdef Mapping* mapping = newest
    while mapping and <size_t>info.si_addr - mapping.start >= mapping.size:
        mapping = mapping.older
    cdef char* message = mapping.message if mapping else fallback
    if message and write(STDERR_FILENO, message, strlen(message)) < 0:
        pass  # there is nowhere else to say it
    _exit(exit_status)
