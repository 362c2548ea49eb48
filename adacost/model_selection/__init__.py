"""Training on the past and testing on the future: splits by period, and a backtest."""

from adacost._saving.records import publish
from adacost.model_selection._backtest import backtest
from adacost.model_selection._result import BacktestResult
from adacost.model_selection._split import PeriodSplit

__all__ = ["BacktestResult", "PeriodSplit", "backtest"]
publish(globals())
