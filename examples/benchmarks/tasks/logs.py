"""Event logs: rows have a time and ids, and their labels come later.

History's defaults were chosen on ``TUNING``, ``BURSTS`` and ``WITH_SOURCES``.
``HELD_OUT`` must play no part in that.
"""

from pathlib import Path

import pandas as pd

from . import held_out
from .task import Log, Task, binary_costs, forward_splits, make_task, r_table


def as_log(task, entities, delay, amount=None, edges=None, window=None) -> Task:
    """Give a dated task its ids, and labels that take a time or a column's times."""
    X = task.X.copy()
    known = X[task.time] + (X.pop(delay) if delay in X else pd.Timedelta(delay))
    splits = forward_splits(X[task.time], known, edges, window)
    return task._replace(X=X, splits=splits, log=Log(entities, amount, known))


def in_folder(folder, name) -> Path:
    if folder is None:
        raise FileNotFoundError(f"It needs a data folder that holds {name}.")
    return Path(folder, name)


def cards(folder) -> Task:
    """The Fraud Detection Handbook's payments. Labels take a week."""
    table = pd.read_parquet(in_folder(folder, "handbook_cards.parquet"))
    X = table[["customer", "terminal"]].astype(str).assign(amount=table.cents / 100)
    X.insert(0, "at", pd.to_datetime(table.second, unit="s", origin="2018-04-01"))
    task = make_task(X, table.fraud, binary_costs(fp=5, tp=5, fn=X.amount), time="at")
    weeks = pd.date_range("2018-07-25", "2018-08-15", freq="7D")
    return as_log(task, ["customer", "terminal"], "7D", "amount", weeks, "28D")


def flight_log(folder) -> Task:
    """Whether a flight lands over an hour late, asked two hours before it is due."""
    table = r_table("nycflights13", "flights").dropna(subset="arr_delay")
    due = pd.to_datetime(table[["year", "month", "day", "hour", "minute"]])
    X = table[["carrier", "tailnum", "origin", "dest", "distance"]].assign(
        flight=table.carrier + table.flight.astype(str),
        at=due - pd.Timedelta("2h"),
        to_landing=pd.to_timedelta(140 + table.dep_delay + table.air_time, "min"),
    )
    task = make_task(X, table.arr_delay > 60, binary_costs(fn=10), time="at")
    months = pd.date_range("2013-10-01", "2014-01-01", freq="MS")
    return as_log(
        task,
        ["origin", "dest", "carrier", "tailnum", "flight"],
        "to_landing",
        None,
        months,
        "150D",
    )


def no_shows(folder) -> Task:
    """Whether a patient misses an appointment that was booked before its day."""
    table = pd.read_csv(in_folder(folder, "no_shows.csv.gz"))
    day = pd.to_datetime(table.pop("AppointmentDay")).dt.tz_localize(None)
    booked = pd.to_datetime(table.pop("ScheduledDay")).dt.tz_localize(None)
    X = table.drop(columns=["PatientId", "SMS_received"]).assign(
        at=day,
        days_ahead=(day - booked).dt.total_seconds() / 86_400,
        patient=table.PatientId.astype(str),
    )
    X = X[X.days_ahead > 0].copy()
    task = make_task(X, X.pop("No-show") == "Yes", binary_costs(fn=3), time="at")
    weeks = pd.date_range("2016-05-19", "2016-06-09", freq="7D")
    return as_log(task, ["patient", "Neighbourhood"], "18h", None, weeks, "60D")


def returns(folder) -> Task:
    """Whether a customer cancels anything within 14 days of an order."""
    path = in_folder(folder, "retail_invoices.csv.gz")
    table = pd.read_csv(path, parse_dates=["at"], dtype={"customer": str})
    cancels = table.query("cancellation == 1")
    X = pd.merge_asof(
        table.query("cancellation == 0")[
            ["at", "customer", "country", "value", "lines", "units"]
        ],
        cancels[["at", "customer"]].assign(cancelled=cancels["at"]),
        on="at",
        by="customer",
        direction="forward",
    )
    is_soon = X.pop("cancelled") - X["at"] <= pd.Timedelta("14D")
    task = make_task(X, is_soon, binary_costs(fn=4), time="at")
    months = pd.date_range("2011-07-01", "2011-11-01", freq="MS")
    return as_log(task, ["customer"], "14D", "value", months, "365D")


def stolen(folder) -> Task:
    """Simulated bursts on stolen cards. Chargebacks take up to 45 days."""
    X = pd.read_parquet(in_folder(folder, "stolen_cards.parquet"))
    reported, mature = X.pop("reported"), pd.Timedelta("45D")
    X["delay"] = (reported - X["at"]).fillna(mature)
    costs = binary_costs(fp=5, tp=5, fn=X.amount + 15)
    task = make_task(X, reported.notna(), costs, time="at")
    edges, at = pd.date_range("2025-05-01", periods=4, freq="25D"), task.X["at"]
    task = as_log(task, ["card", "merchant", "device"], "delay", "amount", edges)
    return task._replace(splits=forward_splits(at, at + mature, edges, "120D"))


def cdnow(folder) -> Task:
    """Whether a customer buys within 28 days of a month's end."""
    purchases = pd.read_parquet(in_folder(folder, "cdnow_purchases.parquet"))
    ends = pd.date_range("1997-04-01", "1998-06-01", freq="MS") - pd.Timedelta("1s")
    X = pd.DataFrame({"at": ends}).merge(purchases.customer.drop_duplicates(), "cross")
    bought = purchases[list(X)].astype(X.dtypes).assign(soon=1).sort_values("at")
    soon = pd.merge_asof(
        X,
        bought,
        on="at",
        by="customer",
        direction="forward",
        tolerance=pd.Timedelta("28D"),
    ).soon
    task = make_task(X, soon.notna(), binary_costs(fn=8), time="at")
    months = pd.date_range("1998-03-01", periods=4, freq="MS")
    task = as_log(task, ["customer"], "28D", None, months, "180D")
    return task._replace(sources={"purchases": purchases})


def coursework(folder) -> Task:
    """Whether a student fails to hand work in, asked a week before the deadline."""
    table, students, marks = (
        pd.read_parquet(in_folder(folder, f"coursework{part}.parquet"))
        for part in ("", "_students", "_marks")
    )
    X = table.drop(columns="y").merge(students, on="student", how="left")
    task = make_task(X, table.y, binary_costs(fn=3), time="at")
    edges = pd.date_range("2014-10-01", periods=4, freq="2MS")
    task = as_log(task, ["student", "module"], "22D", None, edges, "500D")
    return task._replace(sources={"marks": marks.drop(columns="assessment")})


def fines(folder) -> Task:
    """Whether an open traffic fine is paid within 28 days of a month's end."""
    table = pd.read_parquet(in_folder(folder, "fines.parquet"))
    events = pd.read_parquet(in_folder(folder, "fines_events.parquet"))
    task = make_task(table.drop(columns="y"), table.y, binary_costs(fn=40), time="at")
    edges = pd.date_range("2008-01-01", periods=4, freq="4MS")
    task = as_log(task, ["fine", "officer", "article"], "28D", "amount", edges, "600D")
    return task._replace(sources={"events": events})


def patient_log(folder) -> Task:
    """Covid tests by patient, most of whom have only one or two, and by clinic."""
    table = r_table("medicaldata", "covid_testing")
    X = table.drop(
        columns=[
            "fake_first_name",
            "fake_last_name",
            "ct_result",
            "col_rec_tat",
            "rec_ver_tat",
        ]
    )
    X["at"] = pd.to_datetime(X.pop("pan_day"), unit="D", origin="2020-03-01")
    X["subject_id"] = X.subject_id.astype(str)
    task = make_task(X, X.pop("result") == "positive", binary_costs(fn=20), time="at")
    return as_log(task, ["subject_id", "clinic_name"], "1D")


def rating_log(folder) -> Task:
    return as_log(held_out.disliked_film(None), ["userId", "movieId"], "0s")


def stop_log(folder) -> Task:
    task = held_out.citation()
    X = task.X.astype({"policePrecinct": str}).assign(
        date=task.X.date.dt.tz_localize(None)
    )
    return as_log(task._replace(X=X), ["neighborhood", "policePrecinct"], "1h")


def booking_log(folder) -> Task:
    return as_log(
        held_out.hotel_family(), ["agent", "country"], "1D", "avg_price_per_room"
    )


def strike_log(folder) -> Task:
    return as_log(held_out.bird_strike(), ["operator", "species", "state"], "7D")


TUNING = (cards, flight_log, no_shows, returns)
BURSTS = (stolen,)
WITH_SOURCES = (cdnow, coursework, fines)
HELD_OUT = (patient_log, rating_log, stop_log, booking_log, strike_log)
