"""What can happen to the shop for a while."""

from collections.abc import Callable
from random import Random
from typing import NamedTuple

from rulecast.demo.traffic import Request, Shop


class Scenario(NamedTuple):
    name: str
    traffic: float = 1  # The customers', as a share of the usual.
    answer: Callable[[Shop], Request] = Shop.request
    attack_traffic: float = 0  # Also as a share of the customers' usual.
    attack: Callable[[Shop], Request] = Shop.request

    @property
    def total_traffic(self) -> float:
        return self.traffic + self.attack_traffic

    def request(self, shop: Shop, rng: Random) -> Request:
        is_attack = rng.random() * self.total_traffic < self.attack_traffic
        return (self.attack if is_attack else self.answer)(shop)


ORDINARY = Scenario("ordinary traffic")
SCENARIOS = (
    Scenario(
        "credential stuffing from one address", attack_traffic=0.2, attack=Shop.credential_stuffing
    ),
    Scenario("an outage of the checkout", answer=Shop.during_checkout_outage),
    Scenario("a botnet that guesses passwords", attack_traffic=0.3, attack=Shop.botnet_guess),
    Scenario("a drop in traffic", traffic=0.1),
)
# Each of these is unusual by itself, so the scorer's rules flag it.
ODD_REQUESTS = {
    "a bulk download of orders": Shop.bulk_download,
    "an injection probe": Shop.injection_probe,
}
