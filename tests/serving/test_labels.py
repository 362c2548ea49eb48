"""Reports, corrections, default labels and hidden outcomes."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from adacost.metrics import monitor
from adacost.serving import Service

pytestmark = pytest.mark.filterwarnings("ignore::adacost.exceptions.FitWarning")
DAY = pd.Timedelta("1D")


def test_an_unreported_event_gets_its_label_unless_its_action_hides_it(create, log):
    service = create()
    service.decide(log.live)
    frame = service.to_frame(start="2025-01-21")
    is_old = frame["at"] + 3 * DAY <= frame["at"].max()
    is_declined = frame["action"] == "decline"
    assert_array_equal(frame["hidden"], is_declined)
    assert_array_equal(frame["label"].notna(), is_old & ~is_declined)
    assert (is_old & is_declined).any()
    labelled = frame.dropna(subset="label")
    assert (labelled["label"] == 0).all()
    assert (labelled["label_time"] == labelled["at"] + 3 * DAY).all()

    report = monitor(service)
    assert report.total["rows"] == len(frame)
    assert report.total["hidden"] == is_declined.sum()
    assert report.total["waiting"] == (~is_old & ~is_declined).sum()
    assert report.total["used_desk"] == (frame["action"] == "review").sum()
    assert (
        monitor(service, start="2025-01-30").total["rows"]
        == (frame["at"] >= "2025-01-30").sum()
    )


def test_a_report_replaces_earlier_ones_and_may_be_sent_again(create, log):
    service, (event, now) = create(), log.live.iloc[[0, 400]].to_dict("records")
    service.decide(log.live[:401])

    def label():
        row = service.to_frame(start=event["at"]).iloc[0]
        return row["label"], row["label_time"]

    reported = event["at"] + DAY
    assert service.add_labels([event["payment"]], [1], reported) is service
    assert label() == (1, reported)
    service.add_labels([str(event["payment"])], [True])
    assert label() == (1, reported)
    service.add_labels([event["payment"]], [0])
    assert label() == (0, now["at"])
    service.add_labels([event["payment"]] * 2, [1, None], [reported] * 2)
    assert label() == (0, now["at"])


def test_reports_that_the_past_log_has_already_change_nothing(create, log, expected):
    service, old = create(), log.past[log.past["at"] < "2025-01-17"]
    service.add_labels(old["payment"], log.target[old.index])
    assert service.decide(log.live[:50]) == expected[:50]


def test_a_refused_call_stores_no_label(create, log):
    service, known = create(), log.live["payment"].iloc[0]
    service.decide(log.live[:5])
    for arguments, message in [
        (([known, "nobody"], [1, 1]), "1 of these ids are unknown.*'nobody'"),
        (([known] * 2500 + ["nobody"], [1] * 2501), "unknown"),
        (([known], ["fraud"]), "not among the classes"),
        (([known], [1, 1]), "one label for each"),
        (([known], [1], "2025-01-01"), "before its event"),
        (([known], [1], "2199-01-01"), "over a year from now"),
        (([known], [1], [12.5]), "must hold dates"),
        ((known, 1), r"pass \[event_id\]"),
    ]:
        with pytest.raises(ValueError, match=message):
            service.add_labels(*arguments)
    assert service.to_frame(start="2025-01-21")["label"].isna().all()


def test_young_past_events_wait_for_a_report_and_old_ones_stay_unlabelled(create, log):
    y = log.target[: len(log.past)].astype(float)
    y[[5, len(y) - 1]] = np.nan
    service = create(y=y)
    service.decide(log.live)
    labels = service.to_frame()["label"]
    assert np.isnan(labels[5])
    assert labels[len(y) - 1] == 0


@pytest.mark.slow
def test_features_follow_the_labels_as_they_stood_at_each_event(
    create, log, make_model
):
    """Compare with sums by hand: the events of a card, less those with a label."""
    service, random = create(), np.random.default_rng(0)
    n, at = len(log.past), log.data["at"]
    # By event: each label's time, and when it was replaced.
    spans = {row: [[at[row] + 3 * DAY, pd.Timestamp.max]] for row in range(n)}
    latest, served = dict(log.target[:n]), []
    with Service(service.url) as other:
        for call, start in enumerate(range(n, len(at), 25)):
            worker = other if call % 4 == 0 else service
            for row, decision in enumerate(worker.decide(log.data[start:][:25]), start):
                served.append(decision.features)
                is_shown = decision.action != "decline"
                spans[row] = [[at[row] + 3 * DAY, pd.Timestamp.max]] * is_shown
            for reported in random.integers(row - 600, row, 6).tolist():
                latest[reported] = 1 - latest.get(reported, 0)
                worker.add_labels([reported], [latest[reported]])
                for span in spans[reported][-1:]:
                    span[1] = at[row]
                spans[reported].append([at[row], pd.Timestamp.max])

    def by_hand(row):
        same = np.flatnonzero(
            (log.data["card"] == log.data["card"][row]) & (at < at[row])
        )
        times = [a for each in same for a, b in spans[each] if a < at[row] <= b]
        return sum(0.5 ** ((at[row] - t) / (8 * DAY)) for t in at[same]) - sum(
            0.5 ** ((at[row] - t) / (8 * DAY)) for t in times
        )

    name = "card_events_less_labels_8D"
    rows = range(n, len(at), 7)
    assert_allclose(
        [served[row - n][name] for row in rows], list(map(by_hand, rows)), atol=1e-9
    )

    # A version with a History of its own computes the same from the log.
    service.activate(service.retrain(make_model(half_lives=("8D", "9D"))))
    again = service._decided()[2].native[name]
    assert_allclose(again, [features[name] for features in served], atol=1e-9)
