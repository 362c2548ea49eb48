"""Taking over the costs that a wrapped model was given."""

from dataclasses import replace

from adacost._decision.costs import BinaryCosts, depends_on_x
from adacost._utils.classifiers import stated_costs, unwrap
from adacost._utils.typing import CostSpec, Estimator


def inherited_costs(estimator: Estimator) -> CostSpec:
    """Return the costs of the model inside any pipelines and searches, or None."""
    decider, transformers = unwrap(estimator)
    while hasattr(decider, "refit") and hasattr(decider, "error_score"):
        decider, more = unwrap(decider.estimator)  # a search that is not fitted yet
        transformers += more
    costs = stated_costs(decider)
    if getattr(decider, "_used_sample_cost_", False):
        reason = "were given as sample_cost"
    elif transformers and depends_on_x(costs):
        reason = "are read from X after the pipeline has transformed it"
    elif isinstance(costs, BinaryCosts) and costs.pos_label is None:
        unfitted = getattr(decider, "pos_label", None)
        return replace(costs, pos_label=getattr(decider, "pos_label_", unfitted))
    else:
        return costs
    raise ValueError(
        f"cost_matrix=None takes the costs of the {type(decider).__name__}, but those "
        f"{reason}. Give cost_matrix here, in terms of the columns of X."
    )
