"""A template to one HTML file that needs nothing else. Every value is escaped."""

import json
import math
from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from ser.reports import charts, compare
from ser.reports.summary import METRICS, describe_protocol, describe_size, percent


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
    environment.globals |= {"METRICS": METRICS}
    environment.filters |= {
        "percent": lambda fraction: compare.NOTHING if math.isnan(fraction) else percent(fraction),
        "as_json": lambda value: json.dumps(value, indent=2, ensure_ascii=False),
        "records": lambda table: table.to_dict("records"),
        "protocol": describe_protocol,
        "size": describe_size,
        "points": compare.points,
        "p_value": compare.p_value,
        "span": charts.span,
        "box": charts.box,
        "heat_map": charts.heat_map,
        "colours": charts.colours_of,
    }
    return environment
