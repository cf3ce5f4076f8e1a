"""Assembly of the scoring graph from the expression trees of a fitted model's parts."""

from collections.abc import Iterator, Mapping
from dataclasses import fields
from itertools import accumulate, batched
from typing import Any

import numpy as np

from episodic.data.table import Column, Kind
from episodic.export.graph import (
    Constant,
    Input,
    Output,
    ScoringGraph,
    StageBuilder,
    Step,
    Vector,
    create_constant,
)
from episodic.export.input_parsing import add_parsing_stages
from episodic.expressions.functions import ARGMAX, IF, INDEX, ISNUMBER, MAX, SUM, SUMPRODUCT
from episodic.expressions.nodes import Expression, Literal, Variable, build_operation
from episodic.model.predictor import Predictor
from episodic.model.row_notes import (
    build_category_note,
    build_novelty_note,
    build_range_note,
    build_refusal_note,
)
from episodic.network.activations import build_neuron_expression
from episodic.network.curves import SENTINEL, Curves
from episodic.network.layer import Layer
from episodic.network.links import Logistic, Softmax
from episodic.network.stack import LayerBlocks, list_product_titles, list_products
from episodic.preprocessing.classification_target import ClassificationTarget
from episodic.preprocessing.features import Feature
from episodic.preprocessing.time_features import (
    TimeFeature,
    build_row_expression,
    build_series_name_expression,
)
from episodic.uncertainty.extrapolation import (
    build_level_factor_expression,
    build_margin_expression,
)
from episodic.uncertainty.intervals import LEVELS, Intervals, find_level_index
from episodic.uncertainty.variance_inflation import VarianceInflation

_NOTES_PER_STEP = 50  # bounds the depth of a tree


def build_scoring_graph(predictor: Predictor, layer_number: int, joins_dates: bool) -> ScoringGraph:
    """Return the graph that computes `predictor.predict` at layer `layer_number`.

    With `joins_dates`, a date that the training table had in several columns is read from those.
    """
    return _GraphBuilder(predictor, layer_number, joins_dates).build_graph()


def _create_date_parts(column: Column) -> tuple[Input, ...]:
    names = [*column.text_format.parts, column.name] if column.text_format.parts else []
    return tuple(Input(Column(name, Kind.NUMBER, np.nan)) for name in names)


def _create_field_constants(title: str, part: Any) -> dict[str, Expression]:
    """Return a constant for each field of the dataclass `part`, by field name."""
    return {
        field.name: create_constant(f"{title}: {field.name}", getattr(part, field.name))
        for field in fields(part)
    }


class _GraphBuilder(StageBuilder):
    def __init__(self, predictor: Predictor, layer_number: int, joins_dates: bool) -> None:
        super().__init__()
        self.predictor, self.layer_number = predictor, layer_number
        self.encoder = encoder = predictor.encoder
        self.categories = {
            name: create_constant(f"{name}: categories", categories)
            for name in encoder.kinds
            if (categories := encoder.list_categories(name))
        }
        self.inputs = [
            Input(
                column, self.categories.get(column.name), _create_date_parts(column) * joins_dates
            )
            for column in encoder.columns
        ]
        self.parsed = parsed = add_parsing_stages(self, self.inputs)
        has_case = (
            Literal(1) if predictor.predicts_blank_rows else IF(parsed.filled_count > 0, 1, 0)
        )
        self.is_ready = self.add_step("Ready", IF(parsed.malformed_count > 0, 0, has_case))
        self.features = self.add_stage(
            (feature.title, self._build_feature(feature)) for feature in encoder.features
        )

    def build_graph(self) -> ScoringGraph:
        target, scores = self.predictor.target, self._add_network()
        if isinstance(target, ClassificationTarget):
            outputs = self._add_class_outputs(target, scores)
        else:
            outputs = self._add_regression_outputs(scores)
        note = self._add_note()
        return ScoringGraph(target.names, self.inputs, self.stages, self.is_ready, outputs, note)

    def _build_feature(self, feature: Feature) -> Expression:
        values, constants = self.parsed.values, _create_field_constants(feature.title, feature)
        if isinstance(feature, TimeFeature):
            constants["row"] = Literal(1)
            if feature.categories:
                parts = [(values[name], self.encoder.kinds[name]) for name in feature.series]
                series = create_constant("Series", feature.categories)
                row = build_row_expression(build_series_name_expression(parts), series)
                constants["row"] = Variable("series", row)
        return feature.build_expression(values[feature.source], constants)

    def _add_network(self) -> Vector:
        """Add the layers up to the output layer, and return that layer's outputs."""
        stack = self.predictor.stack.truncate_to(self.layer_number)
        earlier: list[LayerBlocks[Vector]] = []
        for number, layer in enumerate(stack.layers, start=1):
            blocks = stack.select_inputs(self.features, earlier, self._add_products)
            earlier.append(self._add_layer(f"L{number}", layer, blocks))
        return earlier[-1].outputs

    def _add_products(self, features: Vector, outputs: Vector) -> Vector:
        titles = list_product_titles(features.titles, outputs.titles)
        products = list_products(features.steps, outputs.steps)
        return self.add_stage(zip(titles, products, strict=True))

    def _add_layer(self, title: str, layer: Layer, blocks: list[Vector]) -> LayerBlocks[Vector]:
        """Return the hidden activations and the outputs of `layer`, given its input `blocks`."""
        sources = [step for block in blocks for step in block.steps]
        curve_stage = self.add_stage(
            pair
            for curves in layer.curves
            for pair in _iter_curve_formulas(title, curves, sources[curves.source])
        )
        blocks = [*blocks, curve_stage]
        boundaries = list(accumulate(len(block.steps) for block in blocks[:-1]))

        def build_neuron(
            name: str, index: int, activation: str, *extra: tuple[Any, Vector]
        ) -> tuple[str, Expression]:
            pairs = list(extra)
            if index < len(layer.weights):
                pairs += zip(np.split(layer.weights[index], boundaries), blocks, strict=True)
            bias = create_constant(f"{name}: bias", layer.biases[index] + (layer.global_bias or 0))
            terms = [
                SUMPRODUCT(create_constant(f"{name}: weights", weights), block)
                for weights, block in pairs
                if block.steps
            ]
            return name, build_neuron_expression(activation, [bias, *terms])

        hidden = self.add_stage(
            (
                build_neuron(f"{title} neuron {index + 1}", index, layer.activation)
                for index in range(layer.neurons)
            ),
            is_dense=True,
        )
        outputs = self.add_stage(
            build_neuron(
                f"{title} output {index + 1}",
                layer.neurons + index,
                layer.output_activation,
                (weights, hidden),
            )
            for index, weights in enumerate(layer.output_weights)
        )
        return LayerBlocks(hidden, outputs)

    def _add_class_outputs(self, target: ClassificationTarget, scores: Vector) -> list[Output]:
        names = target.predicted_names
        if target.is_binary:
            formulas = Logistic.build_probability_expressions(scores.steps[0])
        else:
            highest = self.add_step("Highest output", MAX(*scores.steps))
            odds = self.add_stage(
                (f"Odds of {name}", Softmax.build_odds_expression(score, [highest]))
                for name, score in zip(names, scores.steps, strict=True)
            )
            formulas = [Softmax.build_probability_expression(step, odds) for step in odds.steps]
        shares = self.add_stage(zip((f"P({name})" for name in names), formulas, strict=True))
        is_uniform = len(set(map(type, target.labels))) == 1
        labels = np.array(target.labels if is_uniform else names).tolist()
        label = target.build_label_expression(
            Constant("Classes", tuple(labels), (len(labels),)),
            shares,
            shares.steps[1],
            create_constant("Cut-off", self.predictor.cut_off),
        )
        return [
            Output(f"predicted_{target.names[0]}", f"Predicted {target.names[0]}", label, None),
            *(
                Output(f"probability_{name}", step.title, step, None)
                for name, step in zip(names, shares.steps, strict=True)
            ),
        ]

    def _add_regression_outputs(self, scores: Vector) -> list[Output]:
        predictor, scales = self.predictor, self.predictor.target.scales
        constants = [_create_field_constants(scale.name, scale) for scale in scales]
        predictions = self.add_stage(
            (f"Predicted {scale.name}", scale.build_predict_expression(score, scale_constants))
            for scale, score, scale_constants in zip(scales, scores.steps, constants, strict=True)
        ).steps
        outputs = [
            Output(f"predicted_{scale.name}", step.title, step, scale.size)
            for scale, step in zip(scales, predictions, strict=True)
        ]
        if not predictor.has_intervals(self.layer_number, predictor.level):
            return outputs
        for scale, intervals, prediction, scale_constants in zip(
            scales, predictor.intervals, predictions, constants, strict=True
        ):
            bounds = self._add_interval(scale.name, intervals, prediction, scale_constants)
            prefix = f"{scale.name}: " * (len(scales) > 1) + f"{100 * predictor.level:.12g}%"
            outputs += [
                Output(f"{side}_{scale.name}", f"{prefix} {side}", bound, scale.size)
                for side, bound in zip(("low", "high"), bounds, strict=True)
            ]
        return outputs

    def _add_interval(
        self,
        name: str,
        intervals: Intervals,
        prediction: Step,
        scale_constants: Mapping[str, Expression],
    ) -> list[Expression]:
        """Return the low and high bounds around `prediction` at the predictor's level."""
        values, title = self.parsed.values, f"Error in {name}"
        size = intervals.size.build_expression(
            self.features, prediction, _create_field_constants(title, intervals.size)
        )
        terms = self._add_inflation_terms(intervals.widening)
        if terms.steps:
            size *= VarianceInflation.build_expression(terms)
        margins = self.add_stage(
            (
                f"Margin for {margin.column}",
                build_margin_expression(
                    values[margin.column],
                    [
                        create_constant(f"Margin for {margin.column}: {field}", value)
                        for field, value in zip(margin._fields[1:], margin[1:], strict=True)
                    ],
                ),
            )
            for margin in intervals.margins
        )
        index = self.layer_number - 1, find_level_index(self.predictor.level)
        factor = build_level_factor_expression(create_constant("Level", LEVELS[index[1]]))
        return Intervals.build_end_expressions(
            prediction,
            self.add_step(title, size),
            [
                create_constant(f"{title}: low multiple", intervals.lows[index]),
                create_constant(f"{title}: high multiple", intervals.highs[index]),
            ],
            factor * SUM(margins) if margins.steps else None,
            scale_constants,
        )

    def _add_inflation_terms(self, inflation: VarianceInflation) -> Vector:
        terms = inflation.build_term_expressions(
            self.parsed.values,
            self._build_known_condition,
            [create_constant(f"Widening by {name}", x) for name, x in inflation.unknown.items()],
            [create_constant(f"Widening: {x}", getattr(inflation, x)) for x in ("start", "growth")],
        )
        return self.add_stage(terms)

    def _build_known_condition(self, name: str) -> Expression:
        indices = self.encoder.feature_indices[name]
        features = Vector(self.features.steps[indices[0] : indices[-1] + 1])
        x = self.parsed.values[name]
        return self.encoder.build_known_expression(name, x, self.categories[name], features)

    def _add_note(self) -> Expression:
        """Return the text that says why a prediction is missing or doubtful."""
        notes = self.add_stage(
            (f"Note on {node.column.name}", self._build_input_note(node)) for node in self.inputs
        ).steps
        parts: list[Expression] = [*notes, *self._add_novelty_note()]
        if len(parts) > _NOTES_PER_STEP:
            batches = batched(parts, _NOTES_PER_STEP, strict=False)
            parts = [*self.add_stage(("Notes", build_operation("&", *x)) for x in batches).steps]
        refusal: Expression = Literal("")
        if malformed := self.parsed.malformed:
            name = INDEX(
                create_constant("Numeric inputs", list(malformed)),
                ARGMAX(Vector(tuple(malformed.values()))),
            )
            refusal = IF(self.parsed.malformed_count > 0, build_refusal_note(name), "")
        return IF(self.is_ready > 0, build_operation("&", *parts), refusal)

    def _build_input_note(self, node: Input) -> Expression:
        column, x = node.column, self.parsed.values[node.column.name]
        name = create_constant("Input", column.name)
        if node.categories:
            return build_category_note(name, x, self._build_known_condition(column.name))
        if np.isnan(column.lowest):
            return build_category_note(name, x, Literal(1))
        lowest = create_constant(f"{column.name}: lowest", column.lowest)
        highest = create_constant(f"{column.name}: highest", column.highest)
        return build_range_note(name, x, lowest, highest)

    def _add_novelty_note(self) -> list[Expression]:
        if not (detector := self.predictor.novelty_detector):
            return []

        def add_rows(title: str, build: Any, x: Vector, *arrays: Any) -> Vector:
            """Add a step `build(x, *row)` for each row of `arrays`."""
            rows = {f"{title} {n}": row for n, row in enumerate(zip(*arrays, strict=True), 1)}
            return self.add_stage(
                (name, build(x, *(create_constant(name, values) for values in row)))
                for name, row in rows.items()
            )

        build_position = detector.build_position_expression
        positions = add_rows(
            "Direction", build_position, self.features, detector.weights, detector.biases
        )
        build_distance = detector.build_distance_expression
        distances = add_rows("Group", build_distance, positions, detector.centres, detector.spreads)
        constants = _create_field_constants("Unfamiliarity", detector)
        score = self.add_step(
            "Unfamiliarity", detector.build_expression(self.features, distances, constants)
        )
        numbers = [self.parsed.values[name] for name in self.parsed.malformed]
        blanks = self.add_stage((f"{x.title} is blank", IF(ISNUMBER(x), 0, 1)) for x in numbers)
        return [build_novelty_note(score, blanks.build_sum())]


def _iter_curve_formulas(prefix: str, curves: Curves, x: Step) -> Iterator[tuple[str, Expression]]:
    knots = create_constant(f"{prefix} knots of {x.title}", [SENTINEL, *curves.knots])
    for number, (intercepts, slopes) in enumerate(zip(*curves.segments, strict=True), start=1):
        title = f"{prefix} curve {number} of {x.title}"
        formula = Curves.build_expression(
            x,
            knots,
            create_constant(f"{title}: intercepts", intercepts),
            create_constant(f"{title}: slopes", slopes),
        )
        yield title, formula
