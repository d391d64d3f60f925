"""Loading models with transformers and the Hugging Face Hub."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pyro_dg.errors import import_extra

TIMEOUT_SECONDS = 10


@contextmanager
def quiet_transformers() -> Iterator[Any]:
    transformers = import_extra("transformers", "A pretrained model of the Hub")
    own, hub_log = transformers.utils.logging, logging.getLogger("huggingface_hub.utils._http")
    verbosity, had_bars = own.get_verbosity(), own.is_progress_bar_enabled()
    was_disabled, hub_log.disabled = hub_log.disabled, True
    own.set_verbosity_error()
    own.disable_progress_bar()
    try:
        yield transformers
    finally:
        hub_log.disabled = was_disabled
        own.set_verbosity(verbosity)
        if had_bars:
            own.enable_progress_bar()
