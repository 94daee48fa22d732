"""`rulecast doctor`."""

import typer

from rulecast.cli.common.options import Config


def doctor(config: Config = None) -> None:
    """Check Kafka, the topics, the archive and the live rules.

    It says how to fix what is wrong.
    """
    from rulecast.cli.doctor.checks import run_checks
    from rulecast.cli.doctor.result import FAIL
    from rulecast_stream.core.text import one_line

    failed = False
    for result in run_checks(config):
        print(f"{result.level:<5} {one_line(result.what)}", flush=True)
        if result.fix:
            print(f"      Fix: {one_line(result.fix)}")
        failed |= result.level == FAIL
    raise typer.Exit(int(failed))
