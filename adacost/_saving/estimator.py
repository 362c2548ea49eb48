"""The base of all that is fitted and saved."""

from collections.abc import Iterator
from contextlib import contextmanager

from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from adacost._saving.migration import FORMAT_VERSION, State, upgrade
from adacost._saving.records import from_builtins, to_builtins
from adacost._utils import warn


class SavedEstimator(BaseEstimator):
    """An estimator that is fitted wholly or not at all, and loads from any format."""

    # Tells a wrapper that it need not turn a list of dicts into a data frame.
    _reads_records = True

    @contextmanager
    def _fitting(self) -> Iterator[None]:
        """Wrap the body of ``fit``; after any failure the estimator is unfitted."""
        self._forget_fit()
        try:
            with warn.held_back(passes_on=True) as raised:
                yield
        except BaseException:
            self._forget_fit()
            raise
        self.fit_warnings_ = list(dict.fromkeys(map(str, raised)))
        self.format_version_ = FORMAT_VERSION

    def _forget_fit(self) -> None:
        # Private fitted attributes end in an underscore too, so that this finds them.
        for name in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, name)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "format_version_")

    def _check_is_fitted(self) -> None:
        # check_is_fitted builds the tags, which takes longer than scoring one row.
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)

    def _compacted(self, state: State) -> State:
        """Return the state to save, without what loading can work out."""
        return state

    def __getstate__(self) -> State:
        state: State = to_builtins(self._compacted(super().__getstate__()))
        # An unfitted estimator has no format_version_, yet needs a format too.
        return state | {"_format": state.get("format_version_", FORMAT_VERSION)}

    def __setstate__(self, state: State) -> None:
        state = dict(state)
        version = max(state.pop("_format", 1), state.get("format_version_", 1))
        state = upgrade(type(self), state, version)
        super().__setstate__(from_builtins(state))
