"""`python -m mfn3d` is the `mfn3d` command."""

from mfn3d.cli import main

main()
