"""Inputs: the constants that encode raw cells as features, and the encoded rows."""

import json
from collections.abc import Mapping
from dataclasses import asdict, fields, replace
from typing import Any

import numpy as np

from episodic.arrays import Floats
from episodic.data.table import Labels, Table, TextFormat
from episodic.expressions.cell_formulas import Formula
from episodic.expressions.functions import INDEX, TO_TEXT
from episodic.expressions.nodes import Constants, Expression, Reference
from episodic.model.fitted import Model
from episodic.model.workbook_contents import DataRows
from episodic.model_selection.splits import Role
from episodic.preprocessing.features import CategoryEffect, Feature, IsCategory
from episodic.preprocessing.time_features import TimeFeature
from episodic.workbook.grid import styles
from episodic.workbook.grid.area import Area
from episodic.workbook.grid.block import Block
from episodic.workbook.grid.sheet import IntegrityRule, Sheet, WatchKind
from episodic.workbook.schema import COLUMN_FIELDS, METHOD, SOURCE, Name
from episodic.workbook.tabs.learning.live_scaling import write_live_scaling
from episodic.workbook.tabs.raw_columns import choose_raw_format
from episodic.workbook.tabs.seasons import SeasonsTab
from episodic.workbook.targets import TARGET_CELLS

HEADER_ROW = 3  # here and on Data
_SHAPE_CONSTANTS = ("output", "intervals", "slots")  # constants that describe a forecast's tables
_TOP_ROWS = 11  # the minimum number of rows reserved for constants above the cases


class InputCells:
    """The Inputs tab and its cell addresses. Its rows are Data's, or else the typical case."""

    def __init__(self, model: Model) -> None:
        self.model, self.encoder, rows = model, model.encoder, model.contents.rows
        self.sheet = Sheet(
            "Inputs",
            "Inputs",
            "Turns raw cells into the numbers that the layers see. Each column's constants are on "
            "top, and the cases are below.",
            frozen=(HEADER_ROW + 1, 1),
        )
        features = self.encoder.features
        has_time_features = any(isinstance(feature, TimeFeature) for feature in features)
        self.seasons = SeasonsTab(self.encoder) if has_time_features else None
        inline_features = (
            feature for feature in features if not isinstance(feature, CategoryEffect)
        )
        recipe_rows = [
            SOURCE,
            METHOD,
            *dict.fromkeys(c for f in inline_features for c in f.list_constant_names()),
        ]
        self.labels = np.arange(len(rows.roles)) + HEADER_ROW + 2 if rows else ["Typical case"]
        block = Block(
            self.sheet, HEADER_ROW, 0, len(self.labels), max(len(recipe_rows), _TOP_ROWS) + 2
        )
        block.write_labels("Case", self.labels, styles.CASE)
        self.sheet.fit_width(0, 13)
        self.features = block.reserve_columns([feature.title for feature in features])
        block.skip_column()
        self.target = TARGET_CELLS[type(model.target)](block, model)
        block.skip_column()
        self.column_fields = self._write_columns(block)

        recipes = self.sheet.get_area(HEADER_ROW + 1, 0, len(recipe_rows), 1 + len(features))
        titles = [row.capitalize() for row in recipe_rows]
        self.sheet.write_parameters(recipes[:, 0], titles, styles.LABEL, WatchKind.FIXED)
        self.sheet.names[Name.INPUT_RECIPES] = recipes
        self.categories: dict[str, Area] = {}
        self.role_weights: dict[Role, Area] = {}  # each row's weight in a role's MSE, if weighted
        self.constants = [
            self._write_constants(
                block, index, feature, dict(zip(recipe_rows, recipes[:, index].rows, strict=True))
            )
            for index, feature in enumerate(features, start=1)
        ]
        cells: dict[str, Expression]
        if rows:
            cells, table = self._read_data(block, rows), rows.inputs
        else:
            typical = self.column_fields["typical"].columns
            cells = dict(zip(self.encoder.kinds, typical, strict=True))
            table = self.encoder.typical_row
        self.values = self.fill_features(block, self.features, cells, table)
        if model.traces:
            write_live_scaling(self, block)

        above = replace(block, height=1, gap=block.gap - 1, headed=False)
        self.focus_features = self.features[0, :].shift_by(down=-1)
        self.sheet.write_cell(self.focus_features.top, 0, "Case in focus", styles.MUTED.left)
        cells = {
            name: Name.FOCUS_INPUTS.format_item_formula(index, len(self.encoder.kinds))
            for index, name in enumerate(self.encoder.kinds, start=1)
        }
        self.focus_values = self.fill_features(above, self.focus_features, cells, model.focus)

    def fill_features(
        self, block: Block, area: Area, cells: Mapping[str, Expression], table: Table
    ) -> Floats:
        """Write the features of `table` in `area`, and return them as (n_features, n_rows).

        `cells` maps each input name to a reference to its raw value.
        """
        values = self.encoder.apply(table)
        for feature, constants, column, feature_values in zip(
            self.encoder.features, self.constants, area.columns, values, strict=True
        ):
            references = dict(constants)
            if self.seasons and isinstance(feature, TimeFeature):
                references["row"] = self.seasons.format_row_lookup(feature, cells)
            formula = feature.build_expression(cells[feature.source], references)
            block.fill_column(
                column,
                formula,
                feature_values,
                styles.ACTIVATION if feature.continuous else styles.FORMULA,
            )
        return values

    def format_known_condition(self, name: str, x: Expression, features: Area) -> Expression:
        """Return the condition that category `x` of column `name` was seen in training."""
        first, last = self.encoder.feature_indices[name][0], self.encoder.feature_indices[name][-1]
        return self.encoder.build_known_expression(
            name, x, self.categories[name].span, features[:, first : last + 1].row_reference
        )

    def format_role_mean(self, role: Role, column: Area) -> Formula:
        """Return the formula for the mean of `column`, a cell per Data row, over `role`'s rows."""
        if weights := self.role_weights.get(role):
            return t"SUMPRODUCT({weights.span},{column.span})/SUM({weights.span})"
        return t'AVERAGEIF({self.roles},"{role.label}",{column})'

    def format_standard_error(self, column: Area, mean: Area) -> Formula:
        """Return the formula for the standard error of `mean`, the validation mean of `column`."""
        w, x = self.role_weights.get(Role.VALIDATION, self.validating).span, column.span
        squares = (
            t"SUMPRODUCT({w},{w},{x},{x})-2*{mean}*SUMPRODUCT({w},{w},{x})+{mean}^2*SUMSQ({w})"
        )
        return t"SQRT(MAX(0,{squares}))/SUM({w})"

    def _write_columns(self, block: Block) -> dict[str, Area]:
        sheet, columns = self.sheet, self.encoder.columns
        formats = [field.name for field in fields(TextFormat)]
        titles = [*map(str.capitalize, COLUMN_FIELDS[1:]), *(f"Text: {name}" for name in formats)]
        left = block.reserve_columns(["Input"], styles.HEADER.left).left
        sheet.write_values(sheet.get_area(HEADER_ROW + 1, left, len(titles)), titles, styles.LABEL)
        sheet.fit_width(left, 13)
        area = sheet.get_area(
            HEADER_ROW,
            block.reserve_columns(list(self.encoder.kinds)).left,
            len(COLUMN_FIELDS),
            len(columns),
        )
        format_area = sheet.get_area(area.bottom, area.left, len(formats), area.width)
        sheet.names |= {Name.INPUT_COLUMNS: area, Name.INPUT_TEXT_FORMATS: format_area}
        for cells, texts, column in zip(area.columns, format_area.columns, columns, strict=True):
            style = styles.MUTED.with_number_format(choose_raw_format(column.kind))
            for cell, field_name in zip(cells.rows[1:], COLUMN_FIELDS[1:], strict=True):
                sheet.write_values(cell, getattr(column, field_name), style)
            sheet.watch_cells(WatchKind.FIXED, cells[:2, :], [column.name, column.kind.value])
            options = asdict(column.text_format).values()
            sheet.write_values(
                texts,
                [json.dumps(option, ensure_ascii=False) if option else None for option in options],
                styles.MUTED,
            )
        return dict(zip(COLUMN_FIELDS, area.rows, strict=True))

    def _write_constants(
        self, block: Block, number: int, feature: Feature, cells: dict[str, Area]
    ) -> Constants:
        sheet, description_cells = self.sheet, cells[SOURCE].extend_to(cells[METHOD])
        sheet.write_parameters(
            description_cells, [feature.source, feature.method], styles.MUTED, WatchKind.FIXED
        )
        sheet.fit_width(description_cells.left, len(feature.method))
        if isinstance(feature, CategoryEffect):
            return self._write_lookup_table(block, number, feature)
        for name in feature.list_constant_names():
            value = getattr(feature, name)
            if isinstance(value, str):
                sheet.write_parameters(
                    cells[name], value, styles.CONSTANT.with_number_format("@"), WatchKind.LABELS
                )
            elif name in _SHAPE_CONSTANTS:
                sheet.write_parameters(cells[name], int(value), styles.MUTED, WatchKind.FIXED)
            else:
                sheet.write_parameters(cells[name], value, styles.CONSTANT)
        if self.seasons and isinstance(feature, TimeFeature):
            return {**cells, **self.seasons.write_constants(number, feature)}
        if isinstance(feature, IsCategory):
            first = self.categories.get(feature.source, cells["category"])
            self.categories[feature.source] = first.extend_to(cells["category"])
        return cells

    def _write_lookup_table(self, block: Block, number: int, feature: CategoryEffect) -> Constants:
        block.skip_column()
        sheet, left = self.sheet, block.reserve_columns([feature.source, "Effect"]).left
        table = sheet.get_area(HEADER_ROW + 1, left, len(feature.categories), 2)
        sheet.names[Name.LOOKUP_TABLE.with_suffix(number)] = table
        categories, effects = table.columns
        sheet.write_parameters(
            categories,
            feature.categories,
            styles.CONSTANT.with_number_format("@"),
            WatchKind.LABELS,
        )
        sheet.write_parameters(effects, feature.effects, styles.WEIGHT)
        sheet.fit_width(left, max(map(len, feature.categories)))
        self.categories.setdefault(feature.source, categories)
        return {"categories": categories.span, "effects": effects.span}

    def _read_data(self, block: Block, rows: DataRows) -> dict[str, Expression]:
        """Return positional references to Data's inputs, which survive row sorts and deletions."""
        block.skip_column()
        # A case whose row was deleted reads Data's headings, which have no role.
        count = t"ROW()-ROW({self.sheet.get_area(self.features.top, 0)})+2"
        positions = np.arange(block.height) + 2
        self.positions = position = block.write_formula(
            "Position in Data",
            t"IF({count}>ROWS({Name.DATA_TABLE}),1,{count})",
            positions,
            styles.MUTED,
        )
        width = 2 + len(rows.inputs.columns) + len(rows.targets.columns)
        _, role, *data_cells, weight = (
            INDEX(Reference(Name.DATA_TABLE), position.row_reference, index + 1)
            for index in range(width + 1)
        )
        self.roles = block.write_formula("Role", t'{role}&""', format_roles(rows), styles.FORMULA)
        self.sheet.rules.append(
            IntegrityRule(self.roles.location, t"ROWS({self.roles.span})={block.height}")
        )
        cells = dict(zip(rows.inputs.columns, data_cells, strict=False))
        for name, values in rows.inputs.columns.items():
            if isinstance(values, Labels):
                text = TO_TEXT(cells[name])
                cells[name] = block.write_formula(
                    name, text, values.to_array(), styles.FORMULA
                ).row_reference
        self.target.write_actual(block, data_cells[len(cells) :], rows.targets)
        self.validating = self._write_role_column(block, "Validates", rows, Role.VALIDATION)
        if rows.weights is not None:
            # A sum would take a blank or a text for 0, and give a wrong MSE without a word.
            is_numeric = t"AND(ISNUMBER({weight}),ISLOGICAL({weight})=FALSE)"
            checked = t"IF({is_numeric},IF(SIGN({weight})<0,NA(),{weight}),NA())"
            for weighted_role in self.model.report.split.roles:
                self.role_weights[weighted_role] = self._write_role_column(
                    block,
                    f"{weighted_role.label.title()} weight",
                    rows,
                    weighted_role,
                    checked,
                    rows.weights,
                )
        if self.model.traces:
            self.learns = self._write_role_column(block, "Learns", rows, Role.TRAINING)
            block.skip_column()  # or LibreOffice's threads would scale before `learns` is ready
            self.encoded = self.target.write_encoded(block, self.model.traces[0].targets)
        return cells

    def _write_role_column(
        self,
        block: Block,
        title: str,
        rows: DataRows,
        role: Role,
        formula: Formula = "1",
        values: Any = 1,
    ) -> Area:
        """Write a column that is `formula` in rows with `role` and a target, and 0 elsewhere."""
        condition = t'AND({self.roles.row_reference}="{role.label}",{self.target.complete})'
        values = np.where(rows.mask_role(self.model.target, role), values, 0)
        column = block.write_formula(title, t"IF({condition},{formula},0)", values, styles.FORMULA)
        if self.model.traces:
            self.sheet.watch_cells(WatchKind.CONTROLS, column, values)
        return column


def format_roles(rows: DataRows) -> Any:
    return np.array([*(role.label for role in Role), "unused"])[rows.roles]
