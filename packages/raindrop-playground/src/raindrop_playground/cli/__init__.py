"""The `raindrop` command."""

import sys


def main() -> None:
    from raindrop_playground.cli.app import start

    start(sys.argv[1:])
