"""One task to rows: sample, learn, score. Nothing here knows of Ray or of the store."""

from gtdsweep.sweep.model import PREDICTION
from gtdsweep.worker.experiment import Experiment
from gtdsweep.worker.prediction import Prediction

EXPERIMENTS: dict[str, type[Experiment]] = {PREDICTION: Prediction}  # by a group's `experiment`
