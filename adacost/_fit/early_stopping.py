"""How long to boost: a fixed number of rounds, or as long as held-out rows gain."""

from typing import NamedTuple

import numpy as np
from sklearn.utils.parallel import Parallel, delayed
from tqdm.auto import tqdm

from adacost._boosting.loop import Ensemble, Round
from adacost._fit.calibration import Calibrator
from adacost._utils.threads import Threads
from adacost._utils.typing import Floats

# A relative gain in loss under this does not count as better.
_LEAST_GAIN = 1e-3


class Stopped(NamedTuple):
    """Finished ensembles, and how many of their rounds to keep."""

    ensembles: list[Ensemble]
    n_rounds: int
    held_out_margins: Floats  # after those rounds, one split after another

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
    return Stopped([ensemble], len(ensemble.rounds), ensemble.held_out_margins)


def boost_while_folds_gain(
    ensembles: list[Ensemble],
    calibrator: Calibrator,
    max_rounds: int,
    patience: int,
    n_jobs: int | None,
    verbose: int,
) -> Stopped:
    """Boost the folds in step, and keep the rounds of least calibrated log loss."""
    # Few held-out rows cannot tell close losses apart, and too few rounds do more harm
    # than too many. So later rounds are kept if their summed loss is within 1.
    noise = 1 / calibrator.total_weight
    n_rounds, calibration = 0, None
    best_loss, best_rounds = np.inf, 0
    with (
        Parallel(n_jobs, prefer="threads", max_nbytes=None) as parallel,
        tqdm(total=max_rounds, unit="round", disable=not verbose) as progress,
    ):
        while n_rounds < min(max_rounds, best_rounds + patience):
            n_rounds = min(max_rounds, n_rounds + _rounds_between_checks(n_rounds))
            ensembles = parallel(
                delayed(Ensemble.boost)(ensemble, n_rounds, Threads())
                for ensemble in ensembles
            )
            margins = np.hstack([ensemble.held_out_margins for ensemble in ensembles])
            calibration, loss = calibrator.fit(margins, calibration, _LEAST_GAIN / 50)
            if loss < best_loss * (1 - _LEAST_GAIN) + noise:
                kept_rounds, kept_margins = n_rounds, margins
            if loss < best_loss * (1 - _LEAST_GAIN):
                best_loss, best_rounds = loss, n_rounds
            progress.set_postfix(log_loss=loss, refresh=False)
            progress.update(n_rounds - progress.n)
            if all(ensemble.is_done for ensemble in ensembles):
                break
    most_rounds = max(len(ensemble.rounds) for ensemble in ensembles)
    return Stopped(ensembles, min(kept_rounds, most_rounds), kept_margins)


def _rounds_between_checks(n_rounds: int) -> int:
    # A check costs as much as a few rounds, so check less often as the loss flattens.
    return 5 if n_rounds < 10 else 10 if n_rounds < 40 else 20
