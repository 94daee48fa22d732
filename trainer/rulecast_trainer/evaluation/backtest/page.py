"""Rendering a report as one HTML page, from the Jinja templates in `templates/`."""

from typing import TYPE_CHECKING

import orjson

from rulecast_stream.core.text import one_line, pluralize
from rulecast_trainer.evaluation.backtest import plots, summary
from rulecast_trainer.evaluation.backtest.distributions import SAMPLED_ROWS
from rulecast_trainer.evaluation.backtest.formatting import (
    format_percent,
    format_rounded,
    format_time,
    truncate,
)
from rulecast_trainer.evaluation.backtest.run import Backtest

if TYPE_CHECKING:
    from jinja2 import Environment


def to_html(backtest: Backtest) -> str:
    return render(
        "report.html",
        backtest=backtest,
        warnings=backtest.warnings,
        distributions=backtest.distributions,
        sampled_rows=SAMPLED_ROWS,
        summary=summary,
    )


def render(template: str, **values: object) -> str:
    return _environment().get_template(template).render(values)


def _environment() -> "Environment":
    import jinja2  # Here, so that a backtest with no report does not wait for it.

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {
        "commas": "{:,}".format,
        "cut_to": truncate,
        "json": lambda value: orjson.dumps(value).decode(),
        "one_line": one_line,
        "percent": format_percent,
        "pluralize": pluralize,
        "px": "{:.5g}".format,
        "rounded": format_rounded,
        "time": format_time,
    }
    environment.globals["layout"] = plots
    return environment
