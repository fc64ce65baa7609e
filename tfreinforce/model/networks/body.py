"""The interface of a network."""

import keras
import tensorflow as tf

from tfreinforce.model.networks.taps import Affine


class Body(keras.layers.Layer):
    """What lies between the encoder and a head."""

    width: int  # Of its output.

    def __init__(self) -> None:
        super().__init__(name="body", dtype="float32")

    def call(self, features: list[tf.Tensor], extra: list[tf.Tensor]) -> tf.Tensor:
        """[batch, width], from the encoder's features and any further columns."""
        raise NotImplementedError

    def affines(self) -> list[Affine]:
        """The products that K-FAC may step."""
        return []

    def needs_raw_features(self) -> bool:
        """Whether standardising its inputs would change what they mean to it."""
        return False

    def reads_ids(self) -> bool:
        """Whether it looks its inputs up in a table."""
        return False

    def precisions(self) -> set[str]:
        """The number types that its layers compute in."""
        return {"float32"}

    def weights_were_loaded(self) -> None:
        """Bring up to date whatever it derives from its weights."""
