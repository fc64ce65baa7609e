"""The built-in network."""

import math
from collections.abc import Sequence

import tensorflow as tf

from tfreinforce.model.features import Encoder, flatten
from tfreinforce.model.networks.body import Body
from tfreinforce.model.networks.convolutions import convolutions, convolve
from tfreinforce.model.networks.linear import Linear, nonlinearity
from tfreinforce.model.networks.taps import Affine, affine_of


class DefaultBody(Body):
    """Convolutions for each image, then dense layers over those and the vector."""

    def __init__(
        self,
        encoder: Encoder,
        hidden_sizes: Sequence[int],
        activation: str,
        layer_norm: bool,
        extra: int,
    ) -> None:
        super().__init__()
        self._activate = nonlinearity(activation, layer_norm)
        first_image = len(encoder.shapes) - encoder.images
        self.width = extra + sum(map(math.prod, encoder.shapes[:first_image]))
        self.convolutions = [
            convolutions(x, encoder.is_plain) for x in encoder.shapes[first_image:]
        ]
        self.width += sum(math.prod(net.output_shape[1:]) for net in self.convolutions)
        linears = []
        for units in hidden_sizes:
            # With no bias, a normalised layer would not see how large its inputs are.
            linears.append(Linear(self.width, units, gain=1.0, bias=None if layer_norm else 0))
            self.width = units
        self.linears = linears
        self.built = True

    def call(self, features: list[tf.Tensor], extra: list[tf.Tensor]) -> tf.Tensor:
        first_image = len(features) - len(self.convolutions)
        pairs = zip(self.convolutions, features[first_image:], strict=True)
        parts = [*features[:first_image], *(convolve(net, image) for net, image in pairs), *extra]
        hidden = tf.concat(list(map(flatten, parts)), 1)
        for linear in self.linears:
            hidden = self._activate(linear.call(hidden))
        return hidden

    def affines(self) -> list[Affine]:
        layers = [layer for net in self.convolutions for layer in net.layers]
        return [*filter(None, map(affine_of, layers)), *(x.affine() for x in self.linears)]
