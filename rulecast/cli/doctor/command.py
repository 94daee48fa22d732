"""`rulecast doctor`."""

import typer

from rulecast.cli.common.options import Config


def doctor(config: Config = None) -> None:
    """Check Kafka, the topics, the archive and the live rules.

    It says how to fix what is wrong.
    """
    from rulecast.cli.doctor.checks import FAIL, examine
    from rulecast_stream.core.text import one_line

    failed = False
    for finding in examine(config):
        print(f"{finding.level:<5} {one_line(finding.what)}", flush=True)
        if finding.fix:
            print(f"      Fix: {one_line(finding.fix)}")
        failed |= finding.level == FAIL
    raise typer.Exit(int(failed))
