"""Tables of clips and their cached features, for scripts that fit or score without a whole run."""

from collections.abc import Sequence

import pandas as pd

from ser.cli.building import build
from ser.cli.config import compose
from ser.cli.methods import build_method
from ser.data.links import with_copies_found
from ser.data.store import FeatureStore
from ser.data.subset import Subset
from ser.data.table import Source
from ser.pipeline.method import Method
from ser.support.devices import choose_device
from ser.support.strings import python_strings


@python_strings()
def table_of(source: Source) -> pd.DataFrame:
    table = with_copies_found(Subset().read(source).table)
    return table.sort_values(["content", "label", "speaker"]).reset_index(drop=True)


def method_and_store(overrides: Sequence[str], table: pd.DataFrame) -> tuple[Method, FeatureStore]:
    """On a GPU, if there is one."""
    method = build_method(config := compose(overrides))
    copies = {name: build(name, config["distortion"][name]) for name in method.augment}
    return method, FeatureStore(table, method.features, choose_device("auto"), copies)
