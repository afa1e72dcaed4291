"""`modeltap backup`, `modeltap restore` and `modeltap move`."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urlencode, urlsplit

import click
from pydantic import ValidationError

from modeltap import figures
from modeltap.client import Client, CollectorError
from modeltap.config.servers import StoreConfig
from modeltap.errors import ModeltapError, reason_of
from modeltap_cli import proxies, terminal
from modeltap_cli.options import client_option, json_option
from modeltap_collector.backups.archive import Archive, open_archive
from modeltap_collector.backups.backup import write_backup
from modeltap_collector.backups.move import Move
from modeltap_collector.backups.pieces import MEDIA_TYPE
from modeltap_collector.backups.source import Source
from modeltap_collector.erasure.register import read_copies
from modeltap_collector.store import StoreError, open_store

_DAY_SECONDS = 86_400
_FILE = click.Path(dir_okay=False, path_type=Path)


@click.command()
@click.argument("file", type=_FILE)
@click.option("--force", is_flag=True, help="Replace FILE, once the new backup is whole.")
@json_option
@client_option
def backup(client: Client, file: Path, force: bool, as_json: bool) -> None:
    """Write all that the collector has stored to FILE. Recording goes on meanwhile.

    \b
      modeltap backup monday.backup
    """
    if file.exists() and not (force and file.is_file()):
        raise ModeltapError(f"{file} exists: choose another name, or pass --force.")
    source = Source(client)
    with _progress(_size(source)) as progress:
        manifest = write_backup(source, file, progress)
    size = file.stat().st_size
    rows = {name: table.rows for name, table in manifest.tables.items()}
    if as_json:
        terminal.echo_json({"file": str(file), "bytes": size, "rows": rows})
    else:
        total = figures.plural(sum(rows.values()), "row")
        terminal.echo(f"Wrote {file}: {figures.size(size)}, {total}. It is not encrypted.")


@click.command()
@click.argument("file", type=_FILE)
@click.option("--merge", is_flag=True, help="Keep the calls that the store holds, and add these.")
@click.option("--replace", is_flag=True, help="Delete all that the store holds first.")
@click.option(
    "--erasures",
    "folders",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    multiple=True,
    metavar="DIR",
    help="The erasures/ folder of an earlier data directory: these people stay forgotten.",
)
@click.option("--check", is_flag=True, help="Only read FILE, and say whether it is whole.")
@json_option
@client_option
def restore(
    client: Client,
    file: Path,
    merge: bool,
    replace: bool,
    folders: Sequence[Path],
    check: bool,
    as_json: bool,
) -> None:
    """Load a backup into the running collector's store, which must be empty unless you say so.

    New records wait in the spool meanwhile. If it is interrupted, run it again.

    \b
      modeltap restore monday.backup
      modeltap restore monday.backup --merge --erasures /old-data/erasures
    """
    if merge and replace:
        raise click.UsageError("Pass --merge or --replace, not both.")
    erasures = {name: text for each in folders for name, text in read_copies(each).items()}
    with open_archive(file) as archive:
        made = archive.manifest.created_at
        mode = "merge" if merge else "replace" if replace else "empty"
        found = {} if check else _load(_patient(client), archive, mode, erasures)
    if as_json:
        terminal.echo_json({"created_at": made, **found})
    elif check:
        terminal.echo(f"{file} is whole. It was made {figures.moment(made)}.")
    else:
        calls = figures.plural(found["calls"], "call")
        terminal.echo(f"Restored the backup of {figures.moment(made)}. The store holds {calls}.")
        if found["erased_again"]:
            terminal.echo(f"Carried out {figures.plural(found['erased_again'], 'erasure')} again.")
        if found["expired_again"]:
            terminal.echo("What was past its retention period has been deleted again.")
    if found and not found["knows_erasures"]:
        terminal.note(
            "This collector knows of no erasure. If `modeltap forget` ran after the backup, "
            "those people are back: restore again with --merge --erasures OLD_DATA_DIR/erasures."
        )


@click.command()
@click.argument("server", metavar="URL", envvar="MODELTAP_MOVE_URL", required=False)
@click.option("--cluster", metavar="NAME", help="Make replicated tables, as store.cluster does.")
@click.option("--cancel", is_flag=True, help="Let the collector write to its own store again.")
@json_option
@client_option
def move(
    client: Client, server: str | None, cluster: str | None, cancel: bool, as_json: bool
) -> None:
    """Copy the running collector's store to a new database on a ClickHouse server.

    The old store stays readable and then takes nothing new, so records wait in the spool until you
    restart on the server. If it is interrupted, run it again. MODELTAP_MOVE_URL can hold the URL.

    \b
      modeltap move http://user:password@clickhouse:8123/modeltap
    """
    if cancel:
        if "move" not in (proxies.collector_status(client)["paused"] or ()):
            raise ModeltapError(
                "The collector's store has not moved, so nothing was changed. To go back from a "
                "server, remove store.url, restart, and then run this again."
            )
        Source(client).hold(held=False)
        terminal.note("The collector writes to its own store again.")
        return
    config, source = _server_config(server, cluster), Source(_patient(client))
    try:
        with closing(open_store(config, Path())) as target, _progress(_size(source)) as progress:
            rows = Move(source, target, progress).run()
    except StoreError as error:
        raise ModeltapError(f"The move stopped, and can be run again. {error}") from None
    if as_json:
        terminal.echo_json({"rows": rows})
        return
    terminal.echo_table(
        ["table", terminal.Column("rows", right=True)],
        [(table, figures.count(count)) for table, count in rows.items()],
    )
    terminal.echo(_next_steps(config))


def _patient(client: Client) -> Client:
    """Erasing again, or the checksum of a day, takes as long as the store is large."""
    return client.with_timeout(_DAY_SECONDS)


def _load(client: Client, archive: Archive, mode: str, erasures: dict[str, str]) -> dict[str, Any]:
    manifest = archive.manifest
    backup = {"backup": manifest.id, "migrations": manifest.migrations}
    sizes = {name: table.disk_bytes for name, table in manifest.tables.items()}
    client.post("/api/restore/begin", backup | {"table_bytes": sizes, "mode": mode})
    try:
        with _progress(sum(len(table.pieces) for table in manifest.tables.values())) as progress:
            for table, piece in archive.pieces():
                query = urlencode({"backup": manifest.id, "table": table})
                client.request("POST", f"/api/restore/piece?{query}", piece, MEDIA_TYPE)
                progress(1)
        return dict(client.post("/api/restore/finish", backup | {"erasures": erasures}))
    except CollectorError as error:
        raise ModeltapError(
            f"{error} The store takes no records until you run this command again."
        ) from None


def _server_config(url: str | None, cluster: str | None) -> StoreConfig:
    if not url:
        raise click.UsageError("Give the server's URL, such as http://clickhouse:8123/modeltap.")
    try:
        return StoreConfig(url=url, cluster=cluster)
    except ValidationError as error:
        reason = reason_of(error.errors()[0])
        raise ModeltapError(f"The server cannot be used: {reason}.") from None


def _next_steps(config: StoreConfig) -> Iterator[str]:
    url = config.url or ""
    if password := urlsplit(url).password:
        url = url.replace(f":{password}@", ":PASSWORD@", 1)
    yield from ("", "Counts and checksums match. The old store now takes nothing new.")
    yield "Put this in modeltap.toml and restart; records wait in the spool until then:"
    yield from ("", "  [store]", f'  url = "{url}"')
    if config.cluster:
        yield f'  cluster = "{config.cluster}"'
    yield from ("", "Then delete clickhouse/ in the data directory: `forget` no longer reaches it.")
    yield "To stay on the old store instead: modeltap move --cancel"


def _size(source: Source) -> int:
    return sum(part.disk_bytes for part in source.parts(source.catalogue.tables))


@contextmanager
def _progress(total: int) -> Iterator[Callable[[int], None]]:
    with click.progressbar(length=total, file=sys.stderr, hidden=not sys.stderr.isatty()) as bar:
        yield bar.update
