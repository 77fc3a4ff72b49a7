"""The parts of `ho-bayes`: a model of the noise, a search for the signal, and a check of both."""
