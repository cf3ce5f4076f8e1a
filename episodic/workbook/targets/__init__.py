"""How each kind of target is laid out in cells."""

from episodic.preprocessing.classification_target import ClassificationTarget
from episodic.preprocessing.regression_target import RegressionTarget
from episodic.preprocessing.targets import Target
from episodic.workbook.targets.base import TargetCells
from episodic.workbook.targets.classification import ClassificationCells
from episodic.workbook.targets.regression import RegressionCells

TARGET_CELLS: dict[type[Target], type[TargetCells]] = {
    RegressionTarget: RegressionCells,
    ClassificationTarget: ClassificationCells,
}
