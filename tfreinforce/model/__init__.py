"""The networks: from a space to features, and from features to a distribution or a value."""

# Imported before TensorFlow, it loads each of its parts only when that is first used.
import tensorflow_probability  # noqa: F401

from tfreinforce.errors import InputError
from tfreinforce.system.process import environment

# Keras reads its backend once, as it is imported: a user's default must not decide it here.
with environment(KERAS_BACKEND="tensorflow"):
    import keras

if keras.backend.backend() != "tensorflow":
    raise InputError(
        f"Keras was imported with the {keras.backend.backend()} backend, and tfreinforce needs "
        "TensorFlow's: set KERAS_BACKEND=tensorflow."
    )
