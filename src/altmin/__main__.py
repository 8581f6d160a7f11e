"""`python -m altmin` is the `altmin` command."""

from altmin.cli import main

main()
