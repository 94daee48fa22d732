"""`rulecast bands list` and `rulecast bands k`: the bands that watchers use."""

from typing import Annotated

import typer

from rulecast.commands.options import Config
from rulecast.terminal import say
from stream.errors import InvalidSettings


def list_bands(
    series: Annotated[
        str | None, typer.Argument(metavar="SERIES", help="List this series' keys.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="One JSON object a line.")] = False,
    config: Config = None,
) -> None:
    """List the series, with their bands, k and how training ended."""
    from rulecast.band_listing import print_keys, print_series
    from rulecast.connection import Connection

    if series is None:
        print_series(Connection(config), as_json=as_json)
    else:
        print_keys(Connection(config), series, as_json=as_json)


def set_k(
    series: Annotated[str, typer.Argument(metavar="SERIES", help="The series' name.")],
    value: Annotated[
        str, typer.Argument(metavar="VALUE", help="A number; 'default' for the setting's k.")
    ],
    config: Config = None,
) -> None:
    """Widen or tighten a series' bands, with no retraining. It holds from the next window on."""
    from rulecast.band_listing import read_board
    from rulecast.connection import Connection
    from stream.control.series import TUNING, Tuning
    from trainer.release.publisher import SERIES_RECORDS

    try:
        tuning = Tuning(k=None if value == "default" else float(value))
    except ValueError:
        raise InvalidSettings(
            f"k should be a number above 0 and at most 1000, or 'default'; got {value!r}"
        ) from None
    connection = Connection(config)
    read_board(connection, series)
    with connection.publisher() as publisher:
        publisher.change(SERIES_RECORDS, series, f"k {value}", lambda _: {TUNING: tuning.to_json()})
    say(f"Series {series}: k is {f'{tuning.k:g}' if tuning.k else 'as in the settings again'}")
