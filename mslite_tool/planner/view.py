"""Arrays that do not exist yet, which are what the planner lays out. They are compiled, for speed."""

from kernels_cy.view import Buffer, View, inverse, memory_order

__all__ = ["Buffer", "View", "inverse", "memory_order"]
