"""The viewer's side in the command's process: scheduling, saving, and control of the window process."""
