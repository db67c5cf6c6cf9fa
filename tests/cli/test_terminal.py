import json
import sys
from dataclasses import replace

from hypothesis import given
from hypothesis import strategies as st

import mfn3d
from mfn3d.cli import run, terminal


def test_json_progress_is_monotonic_within_a_stage(sphere_scan, monkeypatch, capsys):
    monkeypatch.setenv("MFN3D_PROGRESS", "json")
    assert run(["fit-sdf", str(sphere_scan)]) == 0
    reports = [json.loads(line) for line in capsys.readouterr().err.splitlines()]
    assert (reports[0], reports[-1]["stage"]) == ({"stage": "Reading", "done": 0}, "Writing")
    fitting = [report["done"] for report in reports if report["stage"] == "Fitting"]
    assert fitting == sorted(fitting)
    assert 0 <= fitting[0] < fitting[-1] <= 1


def test_a_log_repeats_the_status_of_a_stage_at_every_tenth(capsys):
    with terminal.show_progress() as progress:
        for step in range(100):
            progress(f"Training: {step} dB", step / 100)
    assert capsys.readouterr().err.splitlines() == [f"Training: {step} dB..." for step in range(0, 100, 10)]


def test_control_characters_in_a_file_name_are_escaped(run_failing):
    message = run_failing("info", "a\x1b[2J\nError: forged\u202e.ply")
    assert message.startswith(r"Error: a\x1b[2J\nError: forged\u202e.ply: ")
    assert message.count("\n") == 1


def test_a_coordinate_reference_system_cannot_forge_a_summary_row(model, capsys):
    field = mfn3d.load(model)
    system = replace(field.placement, crs="local\npoints  999\x1b]0;title\x07")
    field.model = replace(field.model, coordinate_system=system)
    field.save("model.mfn3d")
    assert run(["info", "model.mfn3d"]) == 0
    assert r"local\npoints  999\x1b]0;title\x07" in capsys.readouterr().out


def test_progress_bars_show_markup_as_text(capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    with terminal.show_progress() as progress:
        progress("Image: [/bold] :cat:\x07", 0.5)
    assert r"[/bold] :cat:\x07" in capsys.readouterr().err


@given(st.text(st.characters()))
def test_escaped_text_is_one_encodable_line_and_printable_text_is_unchanged(text):
    escaped = terminal.escape_text(text)
    assert len(f"{escaped}.".splitlines()) == 1
    assert min(escaped.encode(), default=ord(" ")) >= ord(" ")
    assert escaped == text or not text.isprintable()
