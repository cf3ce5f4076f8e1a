"""Familiarity: the novelty detector's constants."""

from episodic.uncertainty.novelty import NoveltyDetector
from episodic.workbook.grid import styles
from episodic.workbook.grid.area import Area
from episodic.workbook.grid.block import Block
from episodic.workbook.grid.page import Page
from episodic.workbook.grid.sheet import Sheet
from episodic.workbook.schema import Name
from episodic.workbook.tabs.layer.forward_pass import ForwardPassCells, NetworkCells
from episodic.workbook.targets.base import OutputColumn


class FamiliarityTab:
    def __init__(self, network: NetworkCells, detector: NoveltyDetector) -> None:
        self.detector = detector
        self.sheet = Sheet(
            "Familiarity",
            "Familiarity",
            "Unfamiliarity is a case's distance from the nearest group of training rows. About "
            "one ordinary case in a hundred is above 1.",
        )
        page = Page(self.sheet)
        features = [feature.title for feature in network.model.encoder.features]
        self.directions = [f"Direction {n + 1}" for n in range(len(detector.weights))]
        self.groups = [f"Group {n + 1}" for n in range(len(detector.centres))]
        self.cells: dict[str, Area] = {}
        self._write_constants(
            page, "A case's position", self.directions, biases=["Bias"], weights=features
        )
        self._write_constants(
            page, "The groups' centres", self.groups, spreads=["Spread"], centres=self.directions
        )
        self._write_constants(
            page,
            "The distance that counts as 1, and the allowance for each blank",
            ["Limit"],
            limit=["Distance"],
            allowances=features,
        )

    def _write_constants(
        self, page: Page, heading: str, rows: list[str], **parts: list[str]
    ) -> None:
        """Write a table. `parts` maps fields of the detector to their column headers."""
        block = page.add_table(heading, len(rows))
        block.write_labels("", rows)
        for part, titles in parts.items():
            area = self.sheet.write_parameters(
                block.reserve_columns(titles), getattr(self.detector, part), styles.WEIGHT
            )
            self.cells[part] = self.sheet.names[Name.FAMILIARITY.with_suffix(part)] = area

    def write_novelty_score(self, block: Block, forward_pass: ForwardPassCells) -> OutputColumn:
        detector, cells, features = self.detector, self.cells, forward_pass.features.row_reference
        values = detector.project_features(forward_pass.feature_values)
        formulas = [
            detector.build_position_expression(features, weights, bias)
            for weights, bias in zip(cells["weights"].rows, cells["biases"].rows, strict=True)
        ]
        positions = block.write_formulas(
            self.directions, formulas, values, styles.ACTIVATION
        ).row_span
        formulas = [
            detector.build_distance_expression(positions, centre.span, spread)
            for centre, spread in zip(cells["centres"].rows, cells["spreads"].rows, strict=True)
        ]
        distances = block.write_formulas(
            self.groups, formulas, detector.compute_distances(values), styles.ACTIVATION
        ).row_reference
        formula = detector.build_expression(features, distances, cells)
        values = detector.score_novelty(forward_pass.feature_values)
        style = styles.FORMULA.with_number_format("0.00")
        area = block.write_formula("Unfamiliarity", formula, values, style)
        return OutputColumn("Unfamiliarity", area, values, style)
