"""What every scorer of this package shares: metadata routing."""

from typing import NoReturn

from sklearn.utils.metadata_routing import MetadataRequest

from adacost._saving.records import SavedAsBuiltins
from adacost._utils.typing import Self


class Scorer(SavedAsBuiltins):
    """A picklable ``scorer(estimator, X, y, **metadata)``.

    It requests all the metadata it can use, so that none is silently left out.
    """

    def __init__(self, *metadata: str) -> None:
        self._requests: dict[str, bool | str | None] = dict.fromkeys(metadata, True)

    def set_score_request(self, **requests: bool | str | None) -> Self:
        """Say which metadata a search should route here; by default, all.

        Parameters
        ----------
        **requests : bool, str or None
            For each name: True to receive it, False not to, or an alias.

        Returns
        -------
        self
            This scorer.
        """
        if unknown := sorted(requests.keys() - self._requests.keys()):
            raise TypeError(
                f"This scorer can request only {list(self._requests)}; got {unknown}."
            )
        self._requests = self._requests | requests
        return self

    def get_metadata_routing(self) -> MetadataRequest:
        """Tell scikit-learn which metadata this scorer requests.

        Returns
        -------
        MetadataRequest
            The requests of its ``score`` method.
        """
        routing = MetadataRequest(owner=type(self).__name__)
        for name, alias in self._requests.items():
            routing.score.add_request(param=name, alias=alias)
        return routing

    def _accept_sample_weight(self) -> bool:
        # A multi-metric search asks each of its scorers this when routing is off.
        return True

    @property
    def _score_func(self) -> NoReturn:
        # TunedThresholdClassifierCV reads this in place of calling the scorer.
        raise AttributeError(
            f"TunedThresholdClassifierCV takes only scorers from scikit-learn's "
            f"make_scorer, as it calls their metric without X; got {self!r:.80}. Use "
            f"adacost.ThresholdTunedClassifier, which takes make_cost_scorer."
        )
