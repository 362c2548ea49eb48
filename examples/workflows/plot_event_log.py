"""
Does a service keep learning from its own decisions?
====================================================

A declined payment is never charged back, so nobody learns whether it was a fraud. We
serve six weeks of payments and retrain after each: once with those outcomes left
hidden, and once with the declined payments taken as honest.
"""

# %%
# The log and the model
# ---------------------
# The payments are simulated, so we know the outcomes that the service cannot see. The
# first six weeks are the past log.
import tempfile

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.pipeline import make_pipeline

from adacost import ActionCosts, DecisionPolicy, Limit, column
from adacost.datasets import make_payments
from adacost.history import History

log = make_payments(84, n_cards=250, n_terminals=250, random_state=0)
X, y = log.data, log.target
week = (X["at"] - pd.Timestamp("2025-01-01")).dt.days // 7 - 5
costs = ActionCosts(
    {"approve": {1: "amount"}, "review": 4, "decline": {0: 0.1 * column("amount") + 2}}
)
model = make_pipeline(
    History("at", ["card", "terminal"], ["amount"]),
    DecisionPolicy(
        cost_matrix=costs, limits={"desk": Limit(3, {"review": 1}, per="1D")}, time="at"
    ),
)

# %%
# Decide, report and retrain
# --------------------------
# Each week's frauds are reported, unless they were declined. All other labels come from
# ``unreported``, seven days after the payment.
from adacost.metrics import savings_score
from adacost.serving import Service

folder = tempfile.TemporaryDirectory()


def serve(name, unreported):
    service = Service.create(
        f"sqlite:///{folder.name}/{name}.db",
        model,
        X[week < 1],
        y[week < 1],
        label_time=log.label_time[week < 1],
        event_id="payment",
        label_delay="7D",
        unreported=unreported,
    )
    savings = {}
    for number in range(1, 7):
        events, actions = X[week == number], []
        for _, day in events.groupby(events["at"].dt.date):
            actions += (taken := [each.action for each in service.decide(day)])
            is_shown = np.array(taken) != "decline"
            reported = day.index[(y[day.index] == 1) & is_shown]
            service.add_labels(
                X["payment"][reported], y[reported], log.label_time[reported]
            )
        savings[number] = savings_score(y[events.index], actions, costs, X=events)
        service.activate(service.retrain(window="35D"))
    return service, pd.Series(savings)


shown = {"approve": 0, "review": 0}
service, hidden = serve("hidden", shown)
other, honest = serve("honest", shown | {"decline": 0})
savings = pd.DataFrame({"left hidden": hidden, "taken as honest": honest})
ax = savings.plot(
    marker="o", xlabel="Week", ylabel="Share of the cost saved", ylim=(0, 1)
)
ax.legend(title="Declined payments are")
plt.show()

# %%
# Why was it declined?
# --------------------
# The log keeps the prices of the moment, and the version that decided.
decided = service.to_frame(start="2025-02-12")
print(service.explain(decided["event_id"][decided["action"] == "decline"].iloc[0], n=3))

# %%
# Would another model do better?
# ------------------------------
# Without ``explore``, the comparison says what it cannot know.
from sklearn.base import clone

never_decline = ActionCosts({"approve": {1: "amount"}, "review": 4})
candidate = clone(model).set_params(decisionpolicy__cost_matrix=never_decline)
print(service.compare(candidate, period="21D"))

# %%
# Conclusion
# ----------
# Taken as honest, declined frauds can teach a new version to let them through. On this
# small log the loss shows in one week; :ref:`benchmarks` measures it on a real one.
# These are the mean savings of the last three weeks.
print(savings[3:].mean().round(2).to_string())
service.close()
other.close()
folder.cleanup()
