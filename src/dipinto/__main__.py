"""`python -m dipinto`."""

from dipinto.cli import main

main()
