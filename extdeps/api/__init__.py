"""install, load and code: the only place that strings the steps together."""
