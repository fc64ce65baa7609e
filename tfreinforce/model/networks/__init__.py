"""The networks, each a `Body` in a file of its own."""

import random
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from tfreinforce.config import POINTER
from tfreinforce.model.features import Encoder
from tfreinforce.model.items import ItemEncoder
from tfreinforce.model.networks.body import Body
from tfreinforce.model.networks.custom import CustomBody
from tfreinforce.model.networks.default import DefaultBody
from tfreinforce.model.networks.pointer import PointerBody


def make_body(
    network: Any,
    option: str,
    encoder: Encoder,
    hidden_sizes: Sequence[int],
    activation: str,
    layer_norm: bool,
    extra: int = 0,
) -> Body:
    """The body that the option `option`, whose value is `network`, asks for."""
    if network == POINTER or (network is None and isinstance(encoder, ItemEncoder)):
        return PointerBody(encoder, hidden_sizes, activation, layer_norm, extra)
    if network is None:
        return DefaultBody(encoder, hidden_sizes, activation, layer_norm, extra)
    return CustomBody(network, option, encoder, extra)


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Keras takes an unseeded layer's seed from Python's global generator: lend it one."""
    state = random.getstate()
    random.seed(seed)
    try:
        yield
    finally:
        random.setstate(state)
