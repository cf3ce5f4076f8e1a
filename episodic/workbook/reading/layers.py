"""Reading the layer tabs: a fitted workbook's weights, or a learning workbook's controls."""

from dataclasses import replace

from episodic.model.fitted import Model
from episodic.network.layer import Layer
from episodic.workbook.reading.cells import CellReader
from episodic.workbook.reading.learning import is_learning, run_workbook_training
from episodic.workbook.reading.weights import read_layer
from episodic.workbook.schema import Name


def read_layers(cells: CellReader, model: Model, layer_count: int) -> Model:
    if is_learning(cells):
        model = replace(model, traces=run_workbook_training(cells, model, layer_count))
        model = _append_layers(model, *(trace.layer for trace in model.traces))
        losses = tuple(trace.compute_epoch_mses().tolist() for trace in model.traces)
    else:
        for _ in range(layer_count):
            model = _append_layers(model, read_layer(cells, model, model.stack))
        losses = tuple(_read_losses(cells, number) for number in range(1, layer_count + 1))
    return replace(model, losses=losses if any(losses) else ())


def _append_layers(model: Model, *layers: Layer) -> Model:
    stack = replace(model.stack, layers=(*model.stack.layers, *layers))
    return replace(model, predictor=replace(model.predictor, stack=stack))


def _read_losses(cells: CellReader, layer_number: int) -> list[float]:
    """Return a layer's loss history, skipping non-numeric cells: no prediction depends on it."""
    values = cells.read_named_values(Name.LOSSES.with_suffix(layer_number))
    return [float(loss) for loss in values if isinstance(loss, int | float)]
