"""The results of one table, and the schema of the JSON file from which an interrupted run resumes."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Self

from mfn3d.core.atomic import atomic_write
from mfn3d.io.read_errors import file_error_context, make_corrupt_file_error, parser_error_context
from mfn3d.networks.names import NETWORK_NAMES, NetworkName
from mfn3d.reproduction.plan import Measurement, NetworkSize, Setup, Table


class Provenance(NamedTuple):
    """The options that a table's scores depend on."""

    scale: str  # "full" or "reduced"
    seed: int
    inputs: list[str]

    @classmethod
    def from_setup(cls, setup: Setup, table: Table) -> Self:
        inputs = [path.as_posix() for path in setup.list_inputs(table)]
        return cls("full" if setup.full else "reduced", setup.seed, inputs)


class RunResult(NamedTuple):
    case: str
    network: NetworkName
    measurement: Measurement


@dataclass
class TableResults:
    provenance: Provenance
    runs: dict[str, RunResult] = field(default_factory=dict)  # by `Run.name`


def write_results(path: Path, results: TableResults) -> None:
    scale, seed, inputs = results.provenance
    record = {
        "setup": {"scale": scale, "seed": seed, "inputs": inputs},
        "runs": {name: _encode_run(run) for name, run in results.runs.items()},
    }
    with atomic_write(path) as temporary:
        temporary.write_text(json.dumps(record), encoding="utf-8")


def read_results(path: Path) -> TableResults:
    with file_error_context(path):
        content = path.read_bytes()
        with parser_error_context("JSON"):
            record = json.loads(content)
        match record:
            case {
                "setup": {"scale": str(scale), "seed": int(seed), "inputs": list(inputs)},
                "runs": dict(runs),
            }:
                decoded_runs = {name: _decode_run(name, run) for name, run in runs.items()}
                return TableResults(Provenance(scale, seed, inputs), decoded_runs)
        raise make_corrupt_file_error("it lacks the 'setup' and 'runs' of a table of results")


def _encode_run(run: RunResult) -> dict[str, Any]:
    width, depth, parameter_count = run.measurement.size
    return {
        "case": run.case,
        "network": run.network,
        "scores": run.measurement.scores,
        "facts": run.measurement.summary | {"width": width, "depth": depth, "parameters": parameter_count},
        "curve": run.measurement.psnr_curve,
    }


def _decode_run(name: str, record: Any) -> RunResult:
    match record:
        case {
            "case": str(case),
            "network": network,
            "scores": dict(scores),
            "facts": {"width": int(width), "depth": int(depth), "parameters": int(parameter_count)},
            "curve": list(curve),
        } if network in NETWORK_NAMES and _are_numbers(scores.values()) and _is_curve(curve):
            size = NetworkSize(width, depth, parameter_count)
            psnr_curve = [(step, psnr) for step, psnr in curve]
            return RunResult(case, network, Measurement(scores, size, record["facts"], psnr_curve))
    raise make_corrupt_file_error(f"the run {name!r} lacks a required key, or has an invalid value")


def _are_numbers(values: Iterable[Any]) -> bool:
    return all(isinstance(value, int | float) for value in values)


def _is_curve(points: list[Any]) -> bool:
    return all(isinstance(point, list) and len(point) == 2 and _are_numbers(point) for point in points)
