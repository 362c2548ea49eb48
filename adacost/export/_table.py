"""The columns of X, as tensors of a graph."""

from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

from adacost._utils.typing import Estimator
from adacost.export._graph import DOUBLE, INT64, STRING, Graph, Tensor


class Source(NamedTuple):
    """Where one column is: a tensor of shape ``(n_rows, width)``, and a place in it."""

    name: str | None
    tensor: Tensor
    element_type: int
    place: int = 0
    width: int = 1


class Table(NamedTuple):
    """Columns in order. They may lie in one tensor, or each in its own."""

    graph: Graph
    sources: list[Source]

    def as_seen_by(self, model: Estimator) -> "Table":
        """Match the columns to those of the model's fit: by name, else by position."""
        names = list(getattr(model, "feature_names_in_", []))
        by_name = {source.name: source for source in self.sources}
        if names and by_name.keys() >= set(names):
            return Table(self.graph, [by_name[name] for name in names])
        n_columns = getattr(model, "n_features_in_", len(self.sources))
        if n_columns != len(self.sources) or by_name.keys() & set(names):
            raise ValueError(
                f"The inputs must be the {n_columns} columns that "
                f"{type(model).__name__} was fitted on, {names!r:.200}; got "
                f"{len(self.sources)}, {list(by_name)!r:.200}. Declare one input per "
                f"column, or one that holds them all."
            )
        if not names:
            return self
        pairs = zip(self.sources, names, strict=True)
        return Table(self.graph, [source._replace(name=name) for source, name in pairs])

    def select(self, positions: Sequence[int]) -> "Table":
        """Keep some columns."""
        return Table(self.graph, [self.sources[position] for position in positions])

    def matrix(self, element_type: int = DOUBLE) -> Tensor:
        """Return all columns as one tensor."""
        parts = []
        for tensor, group in groupby(self.sources, lambda source: source.tensor):
            run = list(group)
            places = [source.place for source in run]
            if places != list(range(run[0].width)):
                tensor = self.graph.columns(tensor, places)
            if run[0].element_type != element_type:
                tensor = self.graph.cast(tensor, element_type)
            parts.append(tensor)
        return self.graph.hstack(parts)

    def text(self, position: int) -> Tensor:
        """Return one column as strings."""
        source = self.sources[position]
        if source.element_type not in (STRING, INT64):
            raise ValueError(
                f"Column {source.name or position!r} must reach the model as text; it "
                f"is declared as floats. Give it a StringTensorType."
            )
        return self.select([position]).matrix(STRING)

    def zeros(self) -> Tensor:
        """Return a column of zeros, with a row for each row of the table."""
        graph = self.graph
        n_rows = graph.op("Gather", graph.op("Shape", self.sources[0].tensor), [0])
        return graph.op("Expand", 0.0, graph.op("Concat", n_rows, [1], axis=0))


def split_tensor(tensor: Tensor, element_type: int, width: int) -> list[Source]:
    """Return the unnamed columns of a tensor."""
    return [Source(None, tensor, element_type, place, width) for place in range(width)]
