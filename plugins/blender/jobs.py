"""Operators that wait for commands: modal when a user invokes them, and blocking when a script does."""

import tempfile
import textwrap
from collections.abc import Generator, Iterator
from contextlib import closing
from pathlib import Path

import bpy

from .command import Command, UserError, find_program
from .preferences import get_preferences

JobSteps = Generator[list[object], str, str]
"""Yields each command's arguments, receives that command's standard output, and returns the final report."""

POLL_INTERVAL_SECONDS = 0.1
MAX_REPORT_COLUMNS = 90  # Blender's popup does not wrap text, so longer lines would leave the screen
BUSY_MESSAGE = "Another mfn3d job is running. Wait for it, or cancel it with Esc"


class Job:
    """The base of the operators that run commands. A subclass implements `run_steps` as a coroutine.

    The user may edit or undo while a command runs, so no Blender data may be held across a `yield`.
    """

    running: "Job | None" = None  # one at a time, since each uses every core
    bl_options = {"UNDO"}  # noqa: RUF012 (no REGISTER, whose redo panel would refit at every click)

    def run_steps(self, temporary_directory: Path) -> JobSteps:
        raise NotImplementedError

    @classmethod
    def poll(cls, context: bpy.types.Context) -> bool:
        cls.poll_message_set(BUSY_MESSAGE)
        return Job.running is None

    def execute(self, context: bpy.types.Context) -> set[str]:
        if Job.running:  # another job started while this one's file browser was open
            self.report({"ERROR"}, BUSY_MESSAGE)
            return {"CANCELLED"}
        self.commands = self._start_commands()
        self.is_cancel_requested = False
        self.status_text = ""
        result = self._advance()
        if bpy.app.background or not self.options.is_invoke:
            while result is None:
                result = self._advance()
        if result is not None:
            return result
        Job.running = self
        self.timer = context.window_manager.event_timer_add(POLL_INTERVAL_SECONDS, window=context.window)
        context.window_manager.modal_handler_add(self)
        return {"RUNNING_MODAL"}

    def modal(self, context: bpy.types.Context, event: bpy.types.Event) -> set[str]:
        if self.is_cancel_requested or (event.type == "ESC" and event.value == "PRESS"):
            self.report({"WARNING"}, f"{self.bl_label} was canceled")
            self.cancel(context)
            return {"CANCELLED"}
        if event.type != "TIMER":
            return {"PASS_THROUGH"}
        try:
            can_advance = self.command.poll() and not _is_blocking_operator_running()
            result = self._advance() if can_advance else None
        except BaseException:
            self.cancel(context)
            raise
        if result is not None:
            self.cancel(context)
            return result
        status_text = f"mfn3d: {self.command.stage}  {self.command.progress:.0%}    Esc cancels"
        if status_text != self.status_text:
            self.status_text = status_text
            _show_status(context, status_text)
        return {"PASS_THROUGH"}

    def cancel(self, context: bpy.types.Context) -> None:
        """Release the job's resources. Blender also calls this on load, on quit and from a file browser."""
        if Job.running is not self:
            return
        Job.running = None
        self.commands.close()
        context.window_manager.event_timer_remove(self.timer)
        _show_status(context, None)

    def _advance(self) -> set[str] | None:
        """Wait for the current command and start the next. After the last, return the operator's result."""
        try:
            self.command = next(self.commands)
        except StopIteration:
            return {"FINISHED"}
        except (UserError, OSError) as error:
            self.report({"ERROR"}, _wrap_text(str(error)) if self.options.is_invoke else str(error))
            return {"CANCELLED"}
        return None

    def _start_commands(self) -> Iterator[Command]:
        """Start each command of `run_steps` in turn. `close()` stops it and deletes the temporary files."""
        self.program = find_program(bpy.path.abspath(get_preferences().program))
        command = None
        with (
            tempfile.TemporaryDirectory(prefix="mfn3d-", ignore_cleanup_errors=True) as directory,
            closing(self.run_steps(Path(directory))) as steps,
        ):
            while True:
                try:
                    arguments = _resume_steps(steps, command)
                except StopIteration as stop:
                    self.report({"INFO"}, stop.value)
                    return
                command = Command(self.program, arguments, Path(directory))
                try:
                    yield command
                    command.wait()
                finally:
                    command.stop()


class CancelJob(bpy.types.Operator):
    """Stop the running job, as Esc does"""

    bl_idname = "mfn3d.cancel"
    bl_label = "Cancel"
    bl_options = {"INTERNAL"}  # noqa: RUF012

    def execute(self, context: bpy.types.Context) -> set[str]:
        if Job.running:
            Job.running.is_cancel_requested = True
        return {"FINISHED"}


def stop_running_job() -> None:
    """Stop any running job, so that disabling the extension leaves no subprocess."""
    if Job.running:
        Job.running.cancel(bpy.context)


def _resume_steps(steps: JobSteps, finished_command: Command | None) -> list[object]:
    """Send `finished_command`'s output or error to `steps`, and return the next command's arguments."""
    if finished_command is None:
        return next(steps)
    try:
        output = finished_command.get_output()
    except UserError as error:
        return steps.throw(error)
    return steps.send(output)


def _is_blocking_operator_running() -> bool:
    """Return whether an operator such as a grab holds data that a result or its undo step would free."""
    for window in bpy.context.window_manager.windows:
        if any("BLOCKING" in operator.bl_options for operator in window.modal_operators):
            return True
    return False


def _wrap_text(text: str) -> str:
    wrapper = textwrap.TextWrapper(MAX_REPORT_COLUMNS, break_long_words=False, break_on_hyphens=False)
    return "\n".join(map(wrapper.fill, text.splitlines()))


def _show_status(context: bpy.types.Context, status_text: str | None) -> None:
    for window in context.window_manager.windows:
        for area in window.screen.areas:
            for region in area.regions:
                if region.type == "UI":  # redrawing the viewport too would take CPU time from the fit
                    region.tag_redraw()
    if context.workspace:
        context.workspace.status_text_set(status_text)


PROGRESS_PROPERTY = bpy.props.FloatProperty(
    name="Progress",
    subtype="PERCENTAGE",
    min=0,
    max=100,
    precision=0,
    get=lambda _: 100 * Job.running.command.progress if Job.running else 0,
    set=lambda _, value: None,  # Blender grays out a property that has no setter
)
