"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

from rulecast_stream.config import CONFIG_VARIABLE
from rulecast_stream.core.errors import InvalidSettings

Config = Annotated[
    Path | None,
    typer.Option(
        "--config",
        "-c",
        envvar=CONFIG_VARIABLE,
        metavar="FILE",
        help="Settings file. By default rulecast.toml, if there is one.",
    ),
]
Data = Annotated[
    str,
    typer.Argument(
        metavar="DATA",
        help="A file, folder or s3:// address of Parquet, JSON Lines or CSV, compressed or not; "
        "- reads stdin.",
    ),
]
RulesFile = Annotated[Path, typer.Argument(metavar="RULES", help="A rule document (JSON).")]
Model = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="The model's name, in place of the one in the document."),
]
TimeField = Annotated[
    str | None,
    typer.Option(metavar="FIELD", help="Each event's time, in place of the setting time_field."),
]
Anomalous = Annotated[
    list[str] | None,
    typer.Option(metavar="VALUE", help="A label that marks an anomaly. May be repeated."),
]
Normal = Annotated[
    list[str] | None,
    typer.Option(metavar="VALUE", help="A label that marks a normal event. May be repeated."),
]


def check_output(file: Path | None, *inputs: str | Path | None) -> None:
    """Refuse, before any long work, a file that cannot or should not be written."""
    if file is None:
        return
    if file.is_dir() or not file.parent.is_dir():
        cause = "it is a folder" if file.is_dir() else "its folder does not exist"
        raise InvalidSettings(f"cannot write {file}: {cause}")
    paths = (Path(each).expanduser() for each in inputs if each)
    if file.exists() and any(path.exists() and file.samefile(path) for path in paths):
        raise InvalidSettings(f"cannot write {file}: it would overwrite an input")


Topic = Annotated[
    str | None, typer.Option(metavar="NAME", help="By default the first events topic.")
]
