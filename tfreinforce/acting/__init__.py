"""Running a compiled policy. But for `direct`, this imports without TensorFlow."""
