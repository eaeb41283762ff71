from contextlib import AbstractContextManager

class TooLarge(Exception):
    size: int

def arrays_of_at_most(size: int) -> AbstractContextManager[None]: ...
