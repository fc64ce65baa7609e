"""Running a compiled policy. Imports without TensorFlow."""
