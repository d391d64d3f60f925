"""A run's rows. Formats 1 to 3 saved none, so their data is split again as it was then."""

from pyro_dg.console import quietly
from pyro_dg.datasets.examples import Examples
from pyro_dg.datasets.splitting.settings import SplitSettings
from pyro_dg.datasets.splitting.splits import split_as_published
from pyro_dg.datasets.storage.fingerprint import fingerprint
from pyro_dg.options import parse_group
from pyro_dg.runs.config import RunConfig
from pyro_dg.runs.folder import RunFolder
from pyro_dg.runs.rows import Rows


def rows_of(folder: RunFolder, config: RunConfig, examples: Examples) -> Rows | None:
    """None if they could only follow from the `examples`, and those are not the run's."""
    if config.format >= 4:
        return Rows.read(folder)
    if fingerprint(examples) != config.fingerprint:
        return None
    settings = parse_group(SplitSettings, config.settings)
    with quietly():
        splits = split_as_published(examples, settings, config.settings["seed"])
    return Rows.of(examples, splits)
