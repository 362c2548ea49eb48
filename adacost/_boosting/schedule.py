"""How long to boost: a fixed number of rounds, or as long as held-out rows gain."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from sklearn.utils.parallel import Parallel, delayed
from tqdm.auto import tqdm

from adacost._boosting.loop import Ensemble, Round, Rows
from adacost._calibration import Calibrator
from adacost._folds import Split
from adacost._threads import Threads
from adacost._typing import Floats

# The folds stop once they have gone this many rounds without a better loss.
_PATIENCE = 40
# A smaller relative gain is not worth more rounds, and rounding must not decide.
_LEAST_GAIN = 1e-3


class Boosted(NamedTuple):
    """Finished ensembles, and how many of their rounds to keep."""

    ensembles: list[Ensemble]
    n_rounds: int
    calibration: Floats | None

    def stages(self) -> list[list[Round]]:
        """List what each kept round added, over the ensembles that reached it."""
        return [
            [each.rounds[t] for each in self.ensembles if t < len(each.rounds)]
            for t in range(self.n_rounds)
        ]


def boost_all_rounds(
    ensemble: Ensemble, n_rounds: int, threads: Threads, verbose: int
) -> Boosted:
    """Boost one ensemble, as the textbook does."""
    for stop in tqdm(range(1, n_rounds + 1), unit="round", disable=not verbose):
        if ensemble.boost(stop, threads).is_done:
            break
    return Boosted([ensemble], len(ensemble.rounds), None)


def boost_while_folds_gain(
    ensembles: list[Ensemble],
    splits: list[Split],
    rows: Rows,
    max_rounds: int,
    n_jobs: int | None,
    verbose: int,
) -> Boosted:
    """Boost the folds in step, and keep the rounds of least calibrated log loss."""
    calibrator = _make_calibrator(splits, rows, len(ensembles[0].held_out_margins) + 1)
    n_rounds, calibration = 0, None
    best_loss, best_rounds, best_margins = np.inf, 0, np.empty(0)
    with (
        Parallel(n_jobs, prefer="threads", max_nbytes=None) as parallel,
        tqdm(total=max_rounds, unit="round", disable=not verbose) as progress,
    ):
        while n_rounds < min(max_rounds, best_rounds + _PATIENCE):
            n_rounds = min(max_rounds, n_rounds + _rounds_between_checks(n_rounds))
            ensembles = parallel(
                delayed(Ensemble.boost)(ensemble, n_rounds, Threads())
                for ensemble in ensembles
            )
            margins = np.hstack([ensemble.held_out_margins for ensemble in ensembles])
            calibration, loss = calibrator.fit(margins, calibration, _LEAST_GAIN / 50)
            if loss < best_loss * (1 - _LEAST_GAIN):
                best_loss, best_rounds, best_margins = loss, n_rounds, margins
                best_calibration = calibration
            progress.set_postfix(log_loss=loss, refresh=False)
            progress.update(n_rounds - progress.n)
            if all(ensemble.is_done for ensemble in ensembles):
                break
    best_rounds = min(best_rounds, max(len(ensemble.rounds) for ensemble in ensembles))
    calibration = calibrator.fit(best_margins, best_calibration).calibration
    return Boosted(ensembles, best_rounds, calibration)


def _make_calibrator(splits: list[Split], rows: Rows, n_classes: int) -> Calibrator:
    held_out = np.concatenate([split.test for split in splits])
    # A row that several splits hold out still counts once.
    weights = rows.weights[held_out] / np.bincount(held_out)[held_out]
    return Calibrator(rows.classes[held_out], weights, n_classes)


def _rounds_between_checks(n_rounds: int) -> int:
    # A check costs as much as a few rounds, and the loss flattens as they add up.
    return 5 if n_rounds < 10 else 10 if n_rounds < 40 else 20
