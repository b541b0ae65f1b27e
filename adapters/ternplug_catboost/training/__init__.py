"""From a call of `fit`, `train` or `cv` to a training plan, and the host's own fit."""
