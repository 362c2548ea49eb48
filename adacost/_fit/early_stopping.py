"""How long to boost: a fixed number of rounds, or as long as held-out rows gain."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from joblib.parallel import get_active_backend
from sklearn.utils.parallel import Parallel, delayed
from tqdm.auto import tqdm

from adacost._boosting.loop import Ensemble, Round
from adacost._boosting.tree_options import LARGE_DATA
from adacost._fit.calibration import Calibrator
from adacost._utils.threads import Threads
from adacost._utils.typing import Floats

# A relative gain in loss under this does not count as better.
_LEAST_GAIN = 1e-3
# Short turns end the threads together; longer ones keep a fold's rows in the cache.
_ROUNDS_PER_TURN = 2


class Stopped(NamedTuple):
    """Finished ensembles, and how many of their rounds to keep."""

    ensembles: list[Ensemble]
    n_rounds: int
    held_out_margins: Floats  # after those rounds, one split after another
    calibration: Floats | None = None  # a rough one, for those margins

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


# Boosts each ensemble up to a number of rounds, and returns the results.
FoldRunner = Callable[[list[Ensemble], int], list[Ensemble]]


def choose_runner(
    is_built_in: bool, threads: Threads, n_jobs: int | None
) -> FoldRunner:
    """Run the built-in tree's folds on threads, unless joblib is set to processes."""
    backend, _ = get_active_backend(prefer="threads")
    if is_built_in and getattr(backend, "uses_threads", False):
        return partial(_boost_on_threads, threads)
    return partial(_boost_through_joblib, n_jobs)


def _boost_on_threads(
    threads: Threads, ensembles: list[Ensemble], n_rounds: int
) -> list[Ensemble]:
    def take_turn(ensemble: Ensemble) -> bool:
        stop = min(len(ensemble.rounds) + _ROUNDS_PER_TURN, n_rounds)
        return not ensemble.boost(stop, Threads()).is_done and stop < n_rounds

    threads.take_turns(take_turn, ensembles)
    return ensembles


def _boost_through_joblib(
    n_jobs: int | None, ensembles: list[Ensemble], n_rounds: int
) -> list[Ensemble]:
    return Parallel(n_jobs, prefer="threads", max_nbytes=None)(
        delayed(Ensemble.boost)(ensemble, n_rounds, Threads()) for ensemble in ensembles
    )


def boost_while_folds_gain(
    ensembles: list[Ensemble],
    calibrator: Calibrator,
    max_rounds: int,
    patience: int,
    run_folds: FoldRunner,
    verbose: int,
) -> Stopped:
    """Boost the folds in step, and keep the rounds of least calibrated log loss."""
    # Few held-out rows cannot tell close losses apart, and too few rounds do more harm
    # than too many. So later rounds are kept if their summed loss is within 1.
    noise = 1 / calibrator.total_weight if calibrator.total_weight <= LARGE_DATA else 0
    n_rounds, calibration = 0, None
    best_loss, best_rounds = np.inf, 0
    with tqdm(total=max_rounds, unit="round", disable=not verbose) as progress:
        while n_rounds < min(max_rounds, best_rounds + patience):
            n_rounds = min(max_rounds, n_rounds + _rounds_between_checks(n_rounds))
            ensembles = run_folds(ensembles, n_rounds)
            margins = np.hstack([ensemble.held_out_margins for ensemble in ensembles])
            calibration, loss = calibrator.fit(margins, calibration, _LEAST_GAIN / 50)
            if loss < best_loss * (1 - _LEAST_GAIN) + noise:
                kept_rounds, kept = n_rounds, (margins, calibration)
            if loss < best_loss * (1 - _LEAST_GAIN):
                best_loss, best_rounds = loss, n_rounds
            progress.set_postfix(log_loss=loss, refresh=False)
            progress.update(n_rounds - progress.n)
            if all(ensemble.is_done for ensemble in ensembles):
                break
    most_rounds = max(len(ensemble.rounds) for ensemble in ensembles)
    return Stopped(ensembles, min(kept_rounds, most_rounds), *kept)


def _rounds_between_checks(n_rounds: int) -> int:
    # A check costs as much as a few rounds, so check less often as the loss flattens.
    return 5 if n_rounds < 10 else 10 if n_rounds < 40 else 20
