"""From columns to features: the graph's twin of the encoder and its codecs."""

from typing import Any

import numpy as np
from onnx import TensorProto

from adacost._features.codecs import (
    Categories,
    Codec,
    Dates,
    Durations,
    Numbers,
    Rates,
    Unused,
)
from adacost._features.encoder import Encoder
from adacost._features.levels import MISSING, UNSEEN, Levels
from adacost._input.columns import LARGEST_EXACT_INTEGER
from adacost._input.dates import calendar_parts
from adacost._input.zones import SECONDS_PER_DAY
from adacost._utils.typing import Floats, Indices
from adacost.export._graph import INT64, Graph, Tensor
from adacost.export._table import Table

_DAYS_IN_400_YEARS, _DAYS_IN_4_YEARS = 146_097, 1461
_MARCH_2000 = 11_017  # in days since 1970


def needs_text(codec: Codec) -> bool:
    """Tell whether a column holds text, or integers that doubles would merge."""
    if isinstance(codec, Categories | Rates):
        return any(
            isinstance(level, str)
            or (isinstance(level, int) and abs(level) >= LARGEST_EXACT_INTEGER)
            for level in codec.levels.values
        )
    return isinstance(codec, Numbers) and codec.origin != 0


def encode(encoder: Encoder, table: Table, features: Indices) -> Tensor:
    """Return some of the encoder's features, as a matrix of doubles."""
    positions = np.unique(encoder.sources[features]).tolist()
    others = [
        p for p in positions if p in encoder.fills or not _is_plain(encoder.codec(p))
    ]
    plain = sorted(set(positions) - set(others))
    parts = [table.select(plain).matrix()] if plain else []
    parts += [_expand(encoder.codec(p), table, p, encoder.fills.get(p)) for p in others]
    made = np.concatenate(
        [np.arange(*encoder.sources.searchsorted([p, p + 1])) for p in plain + others]
    )
    places = np.empty(len(encoder.sources), np.int64)
    places[made] = np.arange(len(made))
    return table.graph.columns(table.graph.hstack(parts), places[features])


def _is_plain(codec: Codec) -> bool:
    return isinstance(codec, Numbers | Durations) and not needs_text(codec)


def _expand(codec: Codec, table: Table, position: int, fill: Any) -> Tensor:
    graph = table.graph
    if isinstance(codec, Unused):
        return graph.op("Add", table.zeros(), np.full(codec.n_features, np.nan))
    if isinstance(codec, Numbers):
        if codec.origin:
            numbers = _less_origin(table, position, codec.origin)
        else:
            numbers = table.select([position]).matrix()
        if fill is None:
            return numbers
        return graph.op(
            "Where", graph.op("IsNaN", numbers), float(fill - codec.origin), numbers
        )
    if isinstance(codec, Dates):
        return _date_features(graph, codec, table.select([position]).matrix())
    assert isinstance(codec, Categories | Rates)
    if needs_text(codec):
        codes = _find_text(graph, codec.levels, table.text(position))
    else:
        levels = np.array(codec.levels.values, np.float64)
        codes = _find_number(graph, levels, table.select([position]).matrix())
    blank = MISSING if fill is None else codec.levels.values.index(fill)
    every_code = np.r_[: len(codec.levels.values), UNSEEN, blank]
    return _look_up(graph, np.array(codec.expand(every_code)), codes)


def _look_up(graph: Graph, by_code: Floats, codes: Tensor) -> Tensor:
    """Return ``by_code[:, codes].T``, for one column of codes."""
    return graph.op("Gather", by_code.T, graph.op("Reshape", codes, [-1]))


def _find_text(graph: Graph, levels: Levels, text: Tensor) -> Tensor:
    codes = {spell(level): code for code, level in enumerate(levels.values)}
    codes[""] = MISSING
    return graph.op(
        "LabelEncoder",
        text,
        keys_strings=list(codes),
        values_int64s=np.array(list(codes.values())),
        default_int64=UNSEEN,
    )


def spell(value: object) -> str:
    """Return a cell as a string input takes it: 7.0 is "7", and None is empty."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return "" if value is None else str(value)


def _find_number(graph: Graph, known: Floats, numbers: Tensor) -> Tensor:
    """Return each number's position among sorted ones, or MISSING or UNSEEN."""
    places = graph.count_below([known], numbers)
    nearest = graph.op("Gather", np.append(known, np.nan), places)
    codes = graph.op("Where", graph.op("Equal", nearest, numbers), places, UNSEEN)
    return graph.op("Where", graph.op("IsNaN", numbers), MISSING, codes)


def _less_origin(table: Table, position: int, origin: int) -> Tensor:
    """Subtract the origin from integers, before a double could round them."""
    graph, op, source = table.graph, table.graph.op, table.sources[position]
    if not -(2**63) <= origin < 2**64:
        raise ValueError(
            f"ONNX has integers of up to 64 bits; column {source.name or position!r} "
            f"holds {origin}. Subtract a constant from it, and fit again."
        )
    text = table.text(position)
    flags = op("LabelEncoder", text, keys_strings=["", "nan"], values_int64s=[1, 1])
    is_missing = op("Equal", flags, 1)
    text = op("Where", is_missing, np.array("0"), text)
    # The subtraction is modulo 2**64, which serves signed and unsigned columns alike.
    integers = graph.cast(graph.cast(text, TensorProto.UINT64), INT64)
    exact = graph.cast(op("Sub", integers, (origin + 2**63) % 2**64 - 2**63))
    rounded = op("Sub", graph.cast(text), float(origin))
    # Doubles under 2**64 are at most 2048 apart, so a larger gap is an overflow.
    fits = op("Less", op("Abs", op("Sub", exact, rounded)), 8192.0)
    return op("Where", is_missing, np.nan, op("Where", fits, exact, rounded))


def _date_features(graph: Graph, codec: Dates, seconds: Tensor) -> Tensor:
    op, features = graph.op, [seconds]
    if codec.zone is not None:
        # The search counts edges below a value, and a change holds from its time on.
        edges = np.r_[np.nextafter(codec.zone.changes, -np.inf), np.inf]
        offsets = op("Gather", codec.zone.offsets, graph.count_below([edges], seconds))
        seconds = op("Add", seconds, offsets)
    days = op("Floor", op("Div", seconds, float(SECONDS_PER_DAY)))
    features += [_calendar_part(graph, name, seconds, days) for name in codec.parts]
    if len(codec.day_rates):
        codes = _find_number(graph, codec.days.astype(np.float64), days)
        features.append(_look_up(graph, codec.day_rates, codes))
    return graph.hstack(features)


def _calendar_part(graph: Graph, name: str, seconds: Tensor, days: Tensor) -> Tensor:
    op = graph.op
    if name == "time of day":
        return op("Sub", seconds, op("Mul", days, float(SECONDS_PER_DAY)))
    is_known = graph.is_finite(days)
    elapsed = op(
        "Sub", graph.cast(op("Where", is_known, days, 0.0), INT64), _MARCH_2000
    )
    if name == "weekday":
        period, day = 7, op("Mod", elapsed, 7)
    else:
        # Counted from a March, a leap day ends its year, and the one century in four
        # that has an extra day comes last. So the remainder by a mean century, and then
        # by a mean year, both in quarter days, is the day of such a year.
        period, day = 366, elapsed
        for quarters in (_DAYS_IN_400_YEARS, _DAYS_IN_4_YEARS):
            day = op("Div", op("Mod", op("Add", op("Mul", day, 4), 3), quarters), 4)
    # The year from March 2003 ends in a leap day, so it has every day of the year.
    first = _MARCH_2000 + (0 if name == "weekday" else 3 * 365)
    by_day = calendar_parts((first + np.arange(period)) * float(SECONDS_PER_DAY))[name]
    return op("Where", is_known, op("Gather", by_day, day), np.nan)
