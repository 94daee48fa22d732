"""`rulecast demo`."""

from typing import Annotated

import typer

from rulecast_stream.runtime.stop import StopFlag, Stopped

_INTERRUPTED = 130


def demo(
    data: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="Your own events, in place of simulated traffic."),
    ] = None,
) -> None:
    """Catch made-up attacks and outages, with no set-up. It takes a minute."""
    stop = StopFlag.on_signals()
    from rulecast.demo import own_data, shop

    try:
        if data is None:
            shop.run(stop)
        else:
            own_data.run(data, stop)
    except Stopped:
        raise typer.Exit(_INTERRUPTED) from None
