"""Bringing the state of a saved estimator up to the current format.

Each step takes the state of one format and returns that of the next. A step works on
builtins alone, and never changes once its format is released.
"""

from typing import Any, TypeAlias

import numpy as np

from adacost._saving.records import tagged

FORMAT_VERSION = 4

State: TypeAlias = dict[str, Any]

# The parameters added since format 1, with the value that gives the older behaviour.
ADDED_PARAMETERS: dict[str, State] = {
    "AdaCostClassifier": {
        "categorical_features": "from_dtype",
        "exclude_features": None,
        "keep_out_of_fold": False,
        "missing_as": None,
        "monotonic_cst": None,
        "refit": False,
        "text_features": None,
    },
    "BaseCostEstimator": {"time": None},
    "History": {"layout": None},
    "DecisionPolicy": {"limits": None},
}


def upgrade(cls: type, state: State, version: int) -> State:
    """Return the state of a ``cls``, fitted or not, that was saved in ``version``."""
    if version > FORMAT_VERSION:
        raise ValueError(
            f"This {cls.__name__} was saved in format {version}, and this release of "
            f"adacost reads formats up to {FORMAT_VERSION}. Upgrade adacost to load it."
        )
    for base in cls.__mro__:
        state = ADDED_PARAMETERS.get(base.__name__, {}) | state
    if "format_version_" in state:  # It is fitted.
        for step in _STEPS[version - 1 :]:
            state = step(state)
        state["format_version_"] = FORMAT_VERSION
    return state


def _from_format_1(state: State) -> State:
    if "_learners_" in state:
        state["_booster_"] = _booster_from_format_1(state)
    if "_calibration_" in state:
        state["_calibration_"] = tagged(
            "score calibration",
            proba_offset=state.pop("_proba_offset_", None),
            class_sigmoids=state.pop("_class_sigmoids_", None),
            calibration=state["_calibration_"],
        )
    if "_tuning_" in state:
        tuning = dict(state["_tuning_"])
        tuning["rows"] = tagged("scored rows", **tuning["rows"])
        tuning["constraints"] = tagged("constraints", **tuning.pop("rules"))
        state["_tuning_"] = tagged("tuning", **tuning)
    return state


def _booster_from_format_1(state: State) -> State:
    fields = dict(state.pop("_learners_"))
    n_columns = state["n_features_in_"]
    if "classifiers" in fields:
        sources = np.arange(n_columns)
        encoder = tagged("column selector", n_columns=n_columns, sources=sources)
        learners = tagged("classifiers", **fields, uniform_share=0.0)
    else:
        codecs = {
            position: tagged("categories", levels=tagged("levels", values=levels))
            if levels
            else tagged("unused", n_features=1)
            for position, levels in fields.pop("categories").items()
        }
        encoder = tagged(
            "encoder", n_columns=n_columns, codecs=codecs, expected_gaps=None
        )
        tables = np.empty((len(fields["votes"]), 0, 256))
        learners = tagged("forest", **fields, covers=None, tables=tables)
    return tagged(
        "booster",
        encoder=encoder,
        learners=learners,
        round_sizes=state.pop("_stage_sizes_"),
        n_folds=state.pop("_n_folds_"),
    )


def _from_format_2(state: State) -> State:
    if "shadow_prices_" in state:
        state |= {"limit_prices_": {}}
    return state | {"_time_": None, "_clock_": None, "_n_rows_": None}


def _from_format_3(state: State) -> State:
    if "_rule_" in state:
        state["_rule_"] = rule = dict(state["_rule_"])
        rule["pos_label"] = getattr(rule["cost_spec"], "pos_label", None)
        limits, surcharges = rule.pop("limits", None) or {}, rule.pop("surcharges")
        rule["constraints"] = tagged(
            "capacity and limits",
            actions=rule["actions"],
            capacity={} if surcharges is None else state["capacity"] or {},
            surcharges=surcharges,
            limits={name: _limit_from_format_3(**old) for name, old in limits.items()},
        )
    return state | {"fit_warnings_": []}


def _limit_from_format_3(
    calendar: Any, usual_rows: Any, rhythm: Any, prices: Any, demand: Any, **kept: Any
) -> State:
    kept["largest_use"] = np.inf if kept["limit"].amount else 0.0
    kept["demand"] = tagged(
        "demand",
        calendar=calendar,
        usual_rows=usual_rows,
        arrival_quantiles=rhythm,
        prices=prices,
        uses=demand,
    )
    return kept


_STEPS = [_from_format_1, _from_format_2, _from_format_3]
