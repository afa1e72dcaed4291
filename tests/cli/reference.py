"""Writes docs/cli.md from the commands' help: python -m tests.cli.reference"""

from pathlib import Path

import click

from modeltap_cli.main import main

PAGE = Path(__file__).parents[2] / "docs/cli.md"
_OPENING = """# Commands

This page is each command's `--help`; `python -m tests.cli.reference` writes it.

Commands find the collector by `--url` or `MODELTAP_URL`, and send `MODELTAP_TOKEN`, else
[the `token` in `modeltap.toml`](access.md).
Data goes to standard output and remarks to standard error. In a pipe, nothing is coloured, wrapped
or left out for width. Control characters in recorded text are spelt out, as in `\\x1b`, so a
terminal never obeys them. [Clients](clients.md#modeltap-run) says how `run` chooses a proxy.
"""


def _sections(command, name, parent=None):
    context = click.Context(command, parent, name, terminal_width=96, **command.context_settings)
    yield f"## {context.command_path}\n\n```text\n{command.get_help(context)}\n```\n"
    if isinstance(command, click.Group):
        for child in command.list_commands(context):
            if not (found := command.get_command(context, child)).hidden:
                yield from _sections(found, child, context)


def reference():
    return "\n".join([_OPENING, *_sections(main, "modeltap")])


if __name__ == "__main__":
    PAGE.write_text(reference())
