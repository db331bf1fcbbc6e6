"""`python -m doe_engine.cli`, for where the `doe` script is not on the path."""

from doe_engine.cli import main

main(prog_name="doe")
