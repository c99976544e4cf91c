"""The `maponce` command."""

import argparse
import json
import os
import sys
from collections.abc import Sequence
from typing import Any

from maponce._arrow import codec
from maponce._cli import inspecting, maintaining, sharing, units
from maponce._cli.report import CommandError, Report
from maponce._config import cache_root
from maponce._messages import printable
from maponce._remote.store import RemoteError
from maponce._store.layout import Cache
from maponce._switch.launching import launch
from maponce._version import __version__

_EXIT_CODES = (
    "Exit status: 0 on success, 1 if something is damaged, missing or refused, 2 for bad arguments."
)


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    # What follows `run` is the program's own, options included.
    if len(words) > 1 and words[0] == "run" and words[1] not in ("-h", "--help"):
        return launch(words[1:])
    parser = _parser()
    arguments = parser.parse_args(words)
    if arguments.command is maintaining.remove and not (arguments.runs or arguments.source):
        parser.error("rm needs a RUN, or --source PATH")
    try:
        report = _carry_out(arguments)
    except (CommandError, OSError, ValueError) as error:
        report = Report({"error": str(error)}, [], ok=False)
        print(f"maponce: {printable(str(error))}", file=sys.stderr)
    lines = [json.dumps(report.data, indent=2)] if arguments.json else map(printable, report.lines)
    encoding = sys.stdout.encoding or "utf-8"
    try:
        for line in lines:
            print(line.encode(encoding, "backslashreplace").decode(encoding))
        sys.stdout.flush()
    except BrokenPipeError:  # `maponce ls | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    return 0 if report.ok else 1


def _carry_out(arguments: argparse.Namespace) -> Report:
    try:
        report: Report = arguments.command(_cache(arguments.cache_dir), arguments)
    except RemoteError as error:
        raise CommandError(f"the remote cache {sharing.the_remote().label}: {error}") from None
    return report


def _cache(chosen: str | None) -> Cache:
    root = cache_root(chosen)
    if (chosen or root.exists()) and not root.is_dir():
        raise CommandError(f"{root} is not a folder: check --cache-dir and MAPONCE_CACHE_DIR")
    return Cache(root)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="maponce", description="Look after the cache of maponce.", epilog=_EXIT_CODES
    )
    version = f"maponce {__version__} ({codec.description()})"
    parser.add_argument("--version", action="version", version=version)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def add(name: str, command: object, summary: str, details: str = "") -> argparse.ArgumentParser:
        sub = commands.add_parser(
            name, help=summary, description=f"{summary.capitalize()}. {details}", epilog=_EXIT_CODES
        )
        sub.add_argument("--json", action="store_true", help="print JSON")
        folder_help = "default: MAPONCE_CACHE_DIR, else the user's cache folder"
        sub.add_argument("--cache-dir", metavar="DIR", help=folder_help)
        sub.set_defaults(command=command)
        return sub

    def add_remote(sub: argparse.ArgumentParser, command: object, summary: str) -> None:
        choice: dict[str, Any] = {
            "dest": "command",
            "const": command,
            "default": sub.get_default("command"),
        }
        sub.add_argument("--remote", action="store_const", help=summary, **choice)

    run = commands.add_parser(
        "run",
        help="run a program that uses `datasets`, with its maps and filters through maponce",
        usage="maponce run (SCRIPT | -m MODULE | COMMAND) [ARGUMENT ...]",
        description="Run a program that uses `datasets`, with its maps and filters through "
        "maponce, also in the processes that it starts. The exit status is the program's.",
    )
    run.add_argument(
        "program", nargs="+", help="what would follow `python`, or a command such as torchrun"
    )
    target_help = "a fingerprint, its first characters, or a function's name"
    ls = add("ls", inspecting.list_runs, "list the cache as a tree of steps")
    add_remote(ls, sharing.list_runs, "list the team's cache instead")
    details = "Only the columns that the step wrote are stored with it."
    show = add("show", inspecting.show, "show a result's lineage, schema and first rows", details)
    show.add_argument("run", help=target_help)
    show.add_argument(
        "--rows", type=units.count, default=5, metavar="N", help="rows to print (default: 5)"
    )
    why = add("why", inspecting.why, "say why a map or a filter was computed")
    why.add_argument("run", nargs="?", help=f"{target_help} (default: the latest miss)")
    gc = add(
        "gc", maintaining.collect, "remove results to free space",
        "Replaced results always go; then those past --older-than; then the least recently "
"used, down to --max-size. Results in use are kept.",
    )  # fmt: skip
    gc.add_argument(
        "--max-size",
        type=units.size,
        metavar="SIZE",
        help="such as 20GB (default: MAPONCE_MAX_SIZE)",
    )
    age_help = "since last use, such as 90m, 12h, 30d or 2w"
    gc.add_argument("--older-than", type=units.duration, metavar="AGE", help=age_help)
    gc.add_argument("--dry-run", action="store_true", help="only say what would be removed")
    add_remote(gc, sharing.collect, "collect the team's cache instead, by the time of upload")
    rm = add(
        "rm",
        maintaining.remove,
        "remove a result or a source, with everything derived from it",
        "That includes the results to which it lent rows.",
    )
    rm.add_argument("runs", nargs="*", metavar="RUN", help=target_help)
    rm.add_argument(
        "--source",
        action="append",
        default=[],
        metavar="PATH",
        help="a file, folder or URL, in all the versions that were loaded",
    )
    rm.add_argument("--dry-run", action="store_true", help="only say what would be removed")
    rm.add_argument("--remote", action="store_true", help="remove from the team's cache as well")
    for name, command, summary in (
        ("push", sharing.push, "send results to the team's cache"),
        ("pull", sharing.pull, "fetch results from the team's cache"),
    ):
        sub = add(name, command, summary, "The steps that lead to them go too. Set MAPONCE_REMOTE.")
        sub.add_argument("runs", nargs="*", metavar="RUN", help=f"{target_help} (default: all)")
    verify = add("verify", maintaining.verify, "check every file against its checksum")
    repair_help = "drop what is damaged; the next map computes only that"
    verify.add_argument("--repair", action="store_true", help=repair_help)
    return parser
