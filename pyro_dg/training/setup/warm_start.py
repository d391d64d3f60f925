"""Starting a new run from a finished run's weights."""

from pyro_dg.console import log
from pyro_dg.errors import InputError, listed
from pyro_dg.runs.folder import MODEL, RunFolder
from pyro_dg.runs.saved import read_config
from pyro_dg.training.setup.experiment import Experiment


def warm_start(experiment: Experiment) -> None:
    """Copy each weight of `init_from` that has the same name and shape here."""
    if (source := experiment.settings.training.init_from) is None:
        return
    folder = RunFolder(source)
    config = read_config(folder)
    folder.require_finished()
    theirs, _ = folder.read_tensors(MODEL)
    ours = experiment.predictor.state_dict()
    networks = [name for name in ours if name.startswith(("model.", "guide."))]
    fitting = [
        name for name in networks if name in theirs and theirs[name].shape == ours[name].shape
    ]
    if 2 * len(fitting) < len(networks):
        raise InputError(
            f"Only {len(fitting)} of this run's {len(networks)} weight tensors fit those of the "
            f"{config.method} run in {source}. Use its method, backbone and preset."
        )
    if len(fitting) < len(networks):
        fresh = [name for name in networks if name not in fitting]
        log.warning(f"These weights do not fit those of {source} and start afresh: {listed(fresh)}")
    else:
        # The copied layers expect features that are standardized as they were then.
        fitting += [name for name in theirs if name.startswith("preprocessor.")]
    experiment.predictor.load_state_dict({name: theirs[name] for name in fitting}, strict=False)
