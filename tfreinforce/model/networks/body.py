"""The interface of a network."""

from collections.abc import Sequence

import keras
import tensorflow as tf

from tfreinforce.model.features import Encoder
from tfreinforce.model.networks.taps import Affine


class Body(keras.layers.Layer):
    """What lies between the encoder and a head."""

    width: int  # Of its output.

    def __init__(self) -> None:
        super().__init__(name="body", dtype="float32")

    def read(self, encoder: Encoder, observations: Sequence[tf.Tensor]) -> list[tf.Tensor]:
        """The features that it takes."""
        return encoder.call(observations)

    def call(self, features: list[tf.Tensor], extra: list[tf.Tensor]) -> tf.Tensor:
        """[batch, width], from those features and any further columns."""
        raise NotImplementedError

    def affines(self) -> list[Affine]:
        """The products that K-FAC may step."""
        return []

    def needs_raw_features(self) -> bool:
        """Whether standardising its inputs would change what they mean to it."""
        return False

    def reads_ids(self, leaf: int) -> bool:
        """Whether it may look that leaf of the observation up in a table."""
        return False

    def precisions(self) -> set[str]:
        """The number types that its layers compute in."""
        return {"float32"}

    def weights_were_loaded(self) -> None:
        """Bring up to date whatever it derives from its weights."""
