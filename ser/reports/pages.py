"""A template to one HTML file that needs nothing else. Every value is escaped."""

import json
from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from ser.reports import charts, compare, measures
from ser.reports.summary import describe_protocol, describe_size, describe_votes, with_interval


def render_page(template: str, **values: Any) -> bytes:
    # A file name need not be valid UTF-8.
    return _environment().get_template(template).render(values).encode(errors="backslashreplace")


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("ser.reports"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals |= {"METRICS": measures.METRICS, "OF_RATINGS": measures.OF_RATINGS}
    environment.filters |= {
        "percent": lambda fraction: measures.shown(fraction, "uar"),
        "shown": measures.shown,
        "heading": measures.heading,
        "with_interval": with_interval,
        "votes": describe_votes,
        "as_json": lambda value: json.dumps(value, indent=2, ensure_ascii=False),
        "records": lambda table: table.to_dict("records"),
        "protocol": describe_protocol,
        "size": describe_size,
        "difference": measures.difference,
        "p_value": compare.p_value,
        "span": charts.span,
        "box": charts.box,
        "heat_map": charts.heat_map,
        "colours": charts.colours_of,
    }
    return environment
