"""The terminal debugger. A `Workspace` works on a thread; the screen draws its frozen `State`."""
