"""Any method of the zoo as a scikit-learn classifier or regressor."""

from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags, check_array, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from pyro_dg.datasets.examples import Examples
from pyro_dg.datasets.from_arrays import from_arrays
from pyro_dg.datasets.text.strings import are_strings
from pyro_dg.devices import choose_device
from pyro_dg.errors import InputError
from pyro_dg.host import isolated
from pyro_dg.outcomes.numbers.metrics import COVERAGE
from pyro_dg.prediction.predicting import predict
from pyro_dg.prediction.predictions import Predictions
from pyro_dg.run import Run, load
from pyro_dg.runs.choices import MethodLike
from pyro_dg.runs.claiming import for_writing
from pyro_dg.runs.folder import CHECKPOINT, RunFolder
from pyro_dg.sharing import export_folder
from pyro_dg.training.api import train


class _ZooEstimator(BaseEstimator):
    """The fitted run is kept in memory, as the files of its folder. `save` writes them out."""

    # In a search, `groups` are most often meant for the splitter alone.
    __metadata_request__fit: ClassVar = {"domains": True, "groups": False}

    def __init__(self, method: MethodLike, **settings: Any):
        self.method = method
        self._given = settings  # scikit-learn lets only named parameters be set here

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The method, and the settings that were given. The preset fills in the rest."""
        public = {name: v for name, v in vars(self).items() if "_" not in (name[0], name[-1])}
        return self._given | public

    def set_params(self, **params: Any) -> Self:
        """Take any name. Which settings there are depends on the method, so `fit` checks them."""
        self.__dict__.update(params)
        return self

    def save(self, path: str | Path, *, overwrite: bool = False) -> Run:
        """Write the fitted run into a folder, for `export`, `adapt`, `report` and the rest."""
        check_is_fitted(self)
        return self._unpacked(RunFolder(path), overwrite)

    def __getattr__(self, name: str) -> Any:
        given = vars(self).get("_given", {})
        return given[name] if name in given else object.__getattribute__(self, name)

    def __getstate__(self) -> dict[str, Any]:
        """A pickle may leave the machine, so its run is one without records of examples."""
        state = {name: value for name, value in super().__getstate__().items() if name != "_run"}
        if "_files" in state:
            with TemporaryDirectory() as whole, TemporaryDirectory() as exported:
                export_folder(self._unpacked(RunFolder(whole)).finished, RunFolder(exported))
                state["_files"] = _files_in(RunFolder(exported))
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "_files" in state:
            with TemporaryDirectory() as scratch:
                self._run = self._unpacked(RunFolder(scratch))

    def __sklearn_is_fitted__(self) -> bool:
        return "_files" in vars(self)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = tags.input_tags.sparse = tags.input_tags.allow_nan = True
        return tags

    def _train(self, X: Any, own: dict[str, Any], **names: Any) -> None:
        """`own` are the settings that say what `y` is."""
        # To scikit-learn, X holds what the user wants to predict from.
        settings: dict[str, Any] = {"keep_recodings": True} | self.get_params()
        if "out" in settings:
            raise InputError(
                f"{type(self).__name__} keeps no folder. Leave `out` out, and call save(path)."
            )
        if settings.get("outcome", own["outcome"]) != own["outcome"]:
            raise InputError(
                "ZooClassifier predicts classes, and ZooRegressor numbers. Leave `outcome` out."
            )
        self._kind = settings.get("kind")
        data = self._examples(X, reset=True, **names)
        with TemporaryDirectory() as scratch:
            self._run = train(data=data, out=scratch, **own | settings)
            self._files = _files_in(self._run.finished.folder)
        # The files hold a copy of a user's code, but not of a class from a notebook.
        unsaved = {role for role, record in self._run.config.code.items() if record.file is None}
        self._loading = {k: v for k, v in settings.items() if k in {"device", *unsaved}}

    @isolated()
    def _predictions(self, X: Any) -> Predictions:
        check_is_fitted(self)
        run, examples = self._run.finished, self._examples(X, reset=False)
        return predict(run.predictor, run.read(examples))[1]

    def _examples(self, X: Any, *, reset: bool, **names: Any) -> Examples:
        is_list = isinstance(X, list | tuple) or getattr(X, "dtype", None) == np.dtype(object)
        if (self._kind in ("signal", "text") and is_list) or are_strings(X):  # of any lengths
            return from_arrays(X, kind=self._kind, **names)
        checked = validate_data(
            self,
            X,
            reset=reset,
            skip_check_array=isinstance(X, pd.DataFrame),  # which keeps its names and categories
            accept_sparse="csr",
            allow_nd=True,
            ensure_all_finite="allow-nan",
        )
        return from_arrays(checked, kind=self._kind, **names)

    def _unpacked(self, folder: RunFolder, overwrite: bool = False) -> Run:
        folder.require_free(overwrite)
        with for_writing(folder, overwrite) as new:
            for name, content in self._files.items():
                new.write_bytes(name, content)
        loading = dict(self._loading)
        if not _is_at_hand(loading.get("device", "auto")):
            del loading["device"]
        # Its code is what this estimator was given, or part of a pickle, which can run any code.
        return load(folder.path, trust_code=True, **loading)


class ZooClassifier(ClassifierMixin, _ZooEstimator):
    """Trains `method` on classes. Other keywords are `guide` and settings, to search over."""

    def __init__(self, method: MethodLike = "hduva", **settings: Any):
        super().__init__(method, **settings)

    def fit(self, X: Any, y: Any, domains: Any = None, groups: Any = None) -> Self:
        """Train on `X`, which is as for `from_arrays`. No group both trains and validates."""
        classes, names = _classes_and_names(y)
        every_label_is_a_class = {"outcome": "class", "labels_as_written": True}
        self._train(X, every_label_is_a_class, y=names, domains=domains, groups=groups)
        trained, spelt = self._run.classes, _names(classes)
        self._columns = [trained.index(name) for name in spelt if name in trained]
        self.classes_ = classes[np.isin(spelt, trained)]  # not those of the test domains alone
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """Calibrated probabilities [inputs, classes], in the order of `classes_`."""
        probabilities = self._predictions(X).probabilities[:, self._columns].astype(float)
        return probabilities / probabilities.sum(1, keepdims=True)

    def predict(self, X: Any) -> np.ndarray:
        most_probable = self.predict_proba(X).argmax(1)
        return self.classes_[most_probable]


class ZooRegressor(RegressorMixin, _ZooEstimator):
    """Trains `method` on numbers. Other keywords are `guide` and settings, to search over."""

    def __init__(self, method: MethodLike = "erm", **settings: Any):
        super().__init__(method, **settings)

    def fit(self, X: Any, y: Any, domains: Any = None, groups: Any = None) -> Self:
        """Train on `X`, which is as for `from_arrays`. No group both trains and validates."""
        y = check_array(
            column_or_1d(y, warn=True),
            ensure_2d=False,
            dtype=float,
            input_name="y",
            ensure_min_samples=2,
        )
        self._train(X, {"outcome": "number"}, y=y, domains=domains, groups=groups)
        return self

    def predict(self, X: Any) -> np.ndarray:
        return self._predictions(X).values.copy()

    def predict_interval(self, X: Any, coverage: float = COVERAGE) -> np.ndarray:
        """[inputs, 2]: each is meant to hold the true number with a probability of `coverage`."""
        if not 0 < coverage < 1:
            raise InputError(f"The coverage is {coverage:g}. Give a share above 0 and below 1.")
        return np.stack(self._predictions(X).distribution.interval(coverage), 1)


def _classes_and_names(y: Any) -> tuple[np.ndarray, np.ndarray]:
    """The distinct labels, and the name of each example's class in the run."""
    y = column_or_1d(y, warn=True)
    check_classification_targets(y)
    classes, indices = np.unique(y, return_inverse=True)
    if len(classes) == 1:
        raise InputError("y holds only one class. Give examples of at least two.")
    return classes, np.array(_names(classes))[indices]


def _names(classes: np.ndarray) -> list[str]:
    """A distinct name for each class, though a run trims names and takes "" for unknown."""
    names = [str(label) for label in classes]
    return names if all(name and name == name.strip() for name in names) else list(map(repr, names))


def _files_in(folder: RunFolder) -> dict[str, bytes]:
    return {path.name: path.read_bytes() for path in folder.files() if path.name != CHECKPOINT}


def _is_at_hand(device: str) -> bool:
    """A pickle may come from a machine with a GPU."""
    with suppress(InputError):
        return bool(choose_device(device))
    return False
