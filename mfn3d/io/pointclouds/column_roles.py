"""The assignment of a table's columns to coordinates and attributes, and the `--columns` option."""

from collections.abc import Sequence

from mfn3d.core.errors import InputError

type ColumnNames = str | Sequence[str] | None
"""The value of `--columns`: a name for each column, as a sequence or separated by commas."""

type ColumnRoles = dict[str, int]
"""The column index of each role in `ROLES` that a table has."""

POSITION_ROLES = ("x", "y", "z")
NORMAL_ROLES = ("nx", "ny", "nz")
COLOR_ROLES = ("r", "g", "b")
ROLES = (*POSITION_ROLES, *NORMAL_ROLES, *COLOR_ROLES, "intensity")
ROLE_SYNONYMS = {"red": "r", "green": "g", "blue": "b", "i": "intensity"}
IGNORED_COLUMN = "-"


def parse_column_roles(columns: str | Sequence[str], column_count: int) -> ColumnRoles:
    """Validate `--columns` for a table of `column_count` columns. Columns after the last name are ignored."""
    names = columns.split(",") if isinstance(columns, str) else columns
    roles: ColumnRoles = {}
    for index, name in enumerate(names):
        role = str(name).strip().lower()
        role = ROLE_SYNONYMS.get(role, role)
        if role == IGNORED_COLUMN:
            continue
        if role not in ROLES:
            raise InputError(
                f"--columns has the unknown name {name!r}. Use {', '.join(ROLES)}, or - for a column to skip."
            )
        if role in roles:
            raise InputError(f"--columns has {role} twice. Use - for a column to skip.")
        if index >= column_count:
            raise InputError(f"--columns has {role} in column {index + 1}, but there are {column_count}.")
        roles[role] = index
    for group in (POSITION_ROLES, NORMAL_ROLES, COLOR_ROLES):
        missing_roles = [role for role in group if role not in roles]
        if missing_roles and (group == POSITION_ROLES or len(missing_roles) < len(group)):
            raise InputError(f"--columns lacks {missing_roles[0]}. Name all of {', '.join(group)}.")
    return roles


def format_column_roles(roles: ColumnRoles) -> str:
    """The `--columns` option that selects `roles`."""
    role_by_index = {index: role for role, index in roles.items()}
    names = [role_by_index.get(index, IGNORED_COLUMN) for index in range(max(role_by_index) + 1)]
    return f"--columns {','.join(names)}"


def swap_horizontal_roles(roles: ColumnRoles) -> ColumnRoles:
    return roles | {"x": roles["y"], "y": roles["x"]}


def make_ambiguity_error(cause: str, first: ColumnRoles, second: ColumnRoles) -> InputError:
    """The error for a table with two plausible readings."""
    return InputError(
        f"the columns are ambiguous: {cause}. "
        f"Give {format_column_roles(first)} or {format_column_roles(second)}."
    )
