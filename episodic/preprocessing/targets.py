"""What a model predicts. Each kind of target maps between its columns and the network."""

from episodic.preprocessing.classification_target import ClassificationTarget
from episodic.preprocessing.regression_target import RegressionTarget

type Target = RegressionTarget | ClassificationTarget
