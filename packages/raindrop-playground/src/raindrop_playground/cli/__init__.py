"""The `raindrop` command."""


def main() -> None:
    from raindrop_playground.cli.app import app

    app(prog_name="raindrop")
