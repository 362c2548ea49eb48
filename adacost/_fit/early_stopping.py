"""How long to boost: a fixed number of rounds, or as long as held-out rows gain."""

from typing import NamedTuple

import numpy as np
from sklearn.utils.parallel import Parallel, delayed
from tqdm.auto import tqdm

from adacost._boosting.loop import Ensemble, Round, TrainingRows
from adacost._fit.calibration import Calibrator
from adacost._utils.rows import HeldOut, Split, held_out_weights
from adacost._utils.threads import Threads
from adacost._utils.typing import Floats

# The folds stop once they have gone this many rounds without a better loss.
_PATIENCE = 40
# A relative gain in loss under this does not count as better.
_LEAST_GAIN = 1e-3


class Stopped(NamedTuple):
    """Finished ensembles, and how many of their rounds to keep."""

    ensembles: list[Ensemble]
    n_rounds: int
    calibration: Floats | None = None
    held_out: HeldOut | None = None  # with the margins of the kept rounds

    def kept_rounds(self) -> list[list[Round]]:
        """List what each kept round added, over the ensembles that reached it."""
        return [
            [each.rounds[t] for each in self.ensembles if t < len(each.rounds)]
            for t in range(self.n_rounds)
        ]


def boost_all_rounds(
    ensemble: Ensemble, n_rounds: int, threads: Threads, verbose: int
) -> Stopped:
    """Boost one ensemble, as the textbook does."""
    for stop in tqdm(range(1, n_rounds + 1), unit="round", disable=not verbose):
        if ensemble.boost(stop, threads).is_done:
            break
    return Stopped([ensemble], len(ensemble.rounds))


def boost_while_folds_gain(
    ensembles: list[Ensemble],
    splits: list[Split],
    rows: TrainingRows,
    max_rounds: int,
    n_jobs: int | None,
    verbose: int,
) -> Stopped:
    """Boost the folds in step, and keep the rounds of least calibrated log loss."""
    held_out = np.concatenate([split.test for split in splits])
    weights = held_out_weights(rows.weights, held_out)
    n_classes = len(ensembles[0].held_out_margins) + 1
    calibrator = Calibrator(rows.classes[held_out], weights, n_classes)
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
    return Stopped(ensembles, best_rounds, calibration, HeldOut(held_out, best_margins))


def _rounds_between_checks(n_rounds: int) -> int:
    # A check costs as much as a few rounds, so check less often as the loss flattens.
    return 5 if n_rounds < 10 else 10 if n_rounds < 40 else 20
