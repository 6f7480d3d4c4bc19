"""`python -m pcfmix`."""

from pcfmix.cli.main import main

main()
