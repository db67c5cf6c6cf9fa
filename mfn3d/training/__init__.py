"""The training loop, its schedules and settings, and linear solvers."""
