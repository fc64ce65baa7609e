"""What is subtracted from a return."""
