"""The accounts of a duty: credit earned at each step, and a price that spreads it over quiet and busy times."""

from math import exp

import numpy as np

from edge_agent.core.memory import Part

# In steps of income.
_RESERVE_STEPS = 30  # kept for busy times
_MAX_CREDIT_STEPS = 120
_MAX_DEBT_STEPS = 400

_PRICE_MEMORY_STEPS = 150
_MAX_LOG_PRICE = 12.0


class Budget(Part):
    SHARED = ("credit", "debt", "log_price", "steps")

    def __init__(self, dearest: float) -> None:
        """`dearest` is the cost of the dearest device, for which the reserve always has room."""
        self.credit, self.debt, self.log_price, self.steps = (np.zeros(()) for _ in self.SHARED)
        self._dearest, self._income = dearest, 1.0

    @property
    def solvent(self) -> bool:
        return float(self.debt) < _MAX_DEBT_STEPS / 2 * self._income

    @property
    def price(self) -> float:
        """What a reading must be worth. A young site has no idea yet, so it goes by its credit."""
        return exp(float(self.log_price) + self._shortfall() * (1 + 60 / (float(self.steps) + 10)))

    def earn(self, income: float) -> None:
        self._income = income = max(income, 1e-9)
        # Warm-up and checks run up a debt. Paying it all at once would leave the site unwatched.
        debt = float(self.debt)
        payment = min(debt, income, income / 4 + debt / _MAX_DEBT_STEPS)
        self.debt[()] = min(debt - payment, _MAX_DEBT_STEPS * income)
        self.credit[()] = min(float(self.credit) + income - payment, _MAX_CREDIT_STEPS * income)

    def spend(self, cost: float) -> None:
        left = float(self.credit) - cost
        self.credit[()], self.debt[()], self.steps[()] = max(left, 0), self.debt - min(left, 0), self.steps + 1
        log_price = float(self.log_price) + self._shortfall() / min(float(self.steps) + 10, _PRICE_MEMORY_STEPS)
        self.log_price[()] = min(max(log_price, -_MAX_LOG_PRICE), _MAX_LOG_PRICE)

    def _shortfall(self) -> float:
        """How far the credit is below the reserve, from -3 to 1. A young site keeps little in reserve."""
        reserve = self._income * min(_RESERVE_STEPS, 2 + float(self.steps) / 20) + self._dearest
        return max(1 - float(self.credit) / max(reserve, 1e-9), -3)
