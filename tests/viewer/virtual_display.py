"""Drives the real command on a virtual X display, with synthetic input and screen captures."""

import os
import subprocess
import sys
import time

import numpy as np
from PIL import ImageGrab

TIMEOUT_SECONDS = 180  # allows for compiling the kernels on first use
RETRY_INTERVAL_SECONDS = 3
POLL_INTERVAL_SECONDS = 0.1
VIEWPORT = np.s_[:768, 272:]  # the window without its panel and status line
VIEWPORT_CENTER = 776, 384


class WindowDriver:
    def __init__(self, display, working_directory):
        self.display = display
        self.working_directory = working_directory
        self.environment = os.environ | {"DISPLAY": display}
        self.process = None

    def start_command(self, *arguments, **variables):
        self.process = subprocess.Popen(
            [sys.executable, "-m", "mfn3d", *map(str, arguments)],
            cwd=self.working_directory,
            env=self.environment | variables,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def open_window(self, *arguments):
        self.start_command(*arguments)
        self.wait_until(lambda: self.capture_viewport().any())
        self.run_xdotool("search", "--name", "mfn3d", "windowfocus")

    def run_xdotool(self, *arguments):
        command = ["xdotool", *map(str, arguments)]
        subprocess.run(command, env=self.environment, check=True, timeout=TIMEOUT_SECONDS)

    def click_at(self, position):
        self.run_xdotool("mousemove", *position, "sleep", 0.2, "mousedown", 1, "sleep", 0.2)
        self.run_xdotool("mouseup", 1, "sleep", 0.2)

    def drag_between(self, start, end):
        self.run_xdotool("mousemove", *start, "sleep", 0.2, "mousedown", 1, "sleep", 0.2, "mousemove", *end)
        self.run_xdotool("sleep", 0.2, "mouseup", 1)

    def capture_viewport(self):
        return np.asarray(ImageGrab.grab(xdisplay=self.display))[VIEWPORT].astype(int)

    def wait_until(self, condition, click=None):
        """Poll `condition`. The position `click` is retried, since a click between slow frames is lost."""
        deadline = time.monotonic() + TIMEOUT_SECONDS
        next_click_time = 0
        while not condition():
            assert self.process.poll() is None, self.process.communicate()[1]
            assert time.monotonic() < deadline
            if click and time.monotonic() > next_click_time:
                self.click_at(click)
                next_click_time = time.monotonic() + RETRY_INTERVAL_SECONDS
            time.sleep(POLL_INTERVAL_SECONDS)

    def wait_for_image(self, predicate, click=None):
        self.wait_until(lambda: predicate(self.capture_viewport()), click)
        return self.capture_viewport()

    def wait_for_exit(self):
        """The command's exit status and standard error."""
        errors = self.process.communicate(timeout=TIMEOUT_SECONDS)[1]
        return self.process.returncode, errors

    def close_window(self):
        self.run_xdotool("key", "q")
        return self.wait_for_exit()

    def terminate_command(self):
        if self.process and self.process.poll() is None:
            self.process.terminate()
            self.wait_for_exit()
        while self.capture_viewport().any():
            time.sleep(POLL_INTERVAL_SECONDS)
