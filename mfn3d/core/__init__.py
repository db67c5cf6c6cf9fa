"""Errors, progress reporting, atomic writes, locks, memory maps and optional imports."""
