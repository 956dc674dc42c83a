"""The accounts of a duty: credit earned at each step, and a price that spreads it over quiet and busy times."""

from math import exp

import numpy as np

from edge_agent.core.arrays import Floats
from edge_agent.core.memory import Part

_RESERVE_S = 0.35 * 86400  # kept for busy times, which at most sites come daily
_RESERVE_STEPS = (40, 150)
_MAX_DEBT_STEPS = 400
# In reserves.
_MAX_CREDIT = 4
_PRICE_MEMORY = 15

_MAX_LOG_PRICE = 12.0


class Budget(Part):
    SHARED = ("credit", "debt", "log_price", "steps")

    def __init__(self, duty: float, costs: Floats) -> None:
        """`costs` are the devices'. The reserve always has room for the dearest."""
        self.credit, self.debt, self.log_price, self.steps = (np.zeros(()) for _ in self.SHARED)
        self._dearest, self._reserve_steps = float(costs.max(initial=0)), 1.0
        self._income = max(duty * float(costs.sum()), 1e-9)  # at most; an outage must not change the limits

    @property
    def solvent(self) -> bool:
        return float(self.debt) < _MAX_DEBT_STEPS / 2 * self._income

    @property
    def price(self) -> float:
        """What a reading must be worth, over what is usual. A young site has no idea yet, so it goes by its credit."""
        return exp(float(self.log_price) + self._shortfall() * (1 + 60 / (float(self.steps) + 10)))

    def earn(self, income: float, elapsed_s: float) -> None:
        self._earning = income / self._income  # while the devices are down, time stands still here
        self._reserve_steps = min(max(_RESERVE_S / elapsed_s, _RESERVE_STEPS[0]), _RESERVE_STEPS[1])
        # Warm-up and checks run up a debt. Paying it all at once would leave the site unwatched.
        debt = float(self.debt)
        payment = min(debt, income, income / 4 + debt / _MAX_DEBT_STEPS)
        self.debt[()] = min(debt - payment, _MAX_DEBT_STEPS * self._income)
        most = _MAX_CREDIT * (self._reserve_steps * self._income + self._dearest)
        self.credit[()] = min(float(self.credit) + income - payment, most)

    def spend(self, cost: float) -> None:
        left = float(self.credit) - cost
        self.credit[()], self.debt[()] = max(left, 0), self.debt - min(left, 0)
        self.steps += self._earning
        memory_steps = min(float(self.steps) + 10, _PRICE_MEMORY * self._reserve_steps)
        log_price = float(self.log_price) + self._earning * self._shortfall() / memory_steps
        self.log_price[()] = min(max(log_price, -_MAX_LOG_PRICE), _MAX_LOG_PRICE)

    def _shortfall(self) -> float:
        """Rises as the credit falls, gently near the reserve. A young site keeps little in reserve."""
        reserve = self._income * min(self._reserve_steps, 2 + float(self.steps) / 10) + self._dearest
        short = max(1 - float(self.credit) / max(reserve, 1e-9), 1 - _MAX_CREDIT)
        return 0.4 * short + 0.25 * short**3
