"""Print scores as reStructuredText tables, ready for doc/benchmarks.rst."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from evaluation import Score

Scores = Mapping[str, Mapping[str, Score]]


def measure(scores: Scores, name: str) -> pd.DataFrame:
    """Return one field of the scores, tasks by methods."""
    return pd.DataFrame(
        [
            {label: getattr(s, name) for label, s in row.items()}
            for row in scores.values()
        ],
        index=list(scores),
    )


def mean_and_error(differences: np.ndarray) -> str:
    """Format the mean of paired differences, with its standard error if it has one."""
    mean = f"{differences.mean():+.4f}"
    if len(differences) == 1:
        return mean
    return f"{mean} ± {differences.std(ddof=1) / np.sqrt(len(differences)):.4f}"


def leads(scores: Scores) -> pd.DataFrame:
    """Return the first method's savings minus each other's, with standard errors.

    A task's error comes from its rows' paired costs, and the mean's from the tasks.
    """
    savings = measure(scores, "savings")
    first, *others = savings
    table = pd.DataFrame(index=[*scores, "Mean"], columns=others, dtype=object)
    for other in others:
        table[other] = [
            *(
                mean_and_error(row[other].row_losses - row[first].row_losses)
                for row in scores.values()
            ),
            mean_and_error((savings[first] - savings[other]).to_numpy()),
        ]
    return table


def best_in_bold(table: pd.DataFrame, best: str) -> pd.DataFrame:
    """Add a row of means, and mark each row's ``"max"`` or ``"min"``."""
    table = pd.concat([table, table.mean().to_frame("Mean").T]).round(4)
    text = table.map("{:.4f}".format)
    return text.mask(table.eq(table.agg(best, axis=1), axis=0), "**" + text + "**")


def print_table(title: str, table: pd.DataFrame) -> None:
    print(f"\n.. csv-table:: {title}\n   :header-rows: 1\n")
    for cells in [("Task", *table), *table.itertuples()]:
        print("   " + ", ".join(cells), flush=True)


def print_report(title: str, scores: Scores) -> None:
    """Print savings, the first method's leads, log loss and fit times."""
    if not any(scores.values()):
        print(f"\n{title}: nothing was run.")
        return
    savings = measure(scores, "savings")
    first = savings.columns[0]
    print_table(f"Savings ({title})", best_in_bold(savings, "max"))
    if savings.shape[1] > 1:
        print_table(f"Lead of {first} ± standard error ({title})", leads(scores))
    print_table(f"Log loss ({title})", best_in_bold(measure(scores, "log_loss"), "min"))
    ratios = measure(scores, "overprediction").map("{:.2f}".format)
    print_table(f"Predicted over true rows of the last class ({title})", ratios)
    seconds = measure(scores, "fit_seconds")
    total = seconds.sum()
    seconds.loc["Total"] = total
    seconds.loc[f"Total over that of {first}"] = total / total[first]
    print_table(f"CPU seconds of three fits ({title})", seconds.map("{:.2f}".format))
