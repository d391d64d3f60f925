"""The parts of each kind of input, among which an answer is divided."""
