"""The Open3D viewer.

`scene` converts files to drawable layers. `session` schedules that work in the command's process, and `gui`
draws the result in a child process. `protocol` defines the messages between the two processes.
"""
