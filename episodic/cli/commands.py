"""The commands. Each imports its dependencies lazily, so that --help starts quickly."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from episodic import __version__
from episodic.cli import options as opt
from episodic.cli import terminal
from episodic.errors import require, require_choice
from episodic.io.files import validate_output_path
from episodic.model.limits import CELL_BUDGET, PREDICT_ROWS, TEMPLATE_COLUMNS, TEMPLATE_ROWS

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)


def _show_version(is_requested: bool) -> None:
    if is_requested:
        print(f"episodic {__version__}")
        raise typer.Exit


@app.callback()
def episodic(
    context: typer.Context,
    version: Annotated[
        bool,
        typer.Option(
            "--version", callback=_show_version, is_eager=True, description="Show the version."
        ),
    ] = False,
) -> None:
    """Train a neural network on a table, and get it back as a live spreadsheet."""
    command = context.command.commands[context.invoked_subcommand]  # type: ignore[attr-defined]
    terminal.command_options.set([parameter.name for parameter in command.params])


def run_training(
    context: typer.Context,
    table: opt.TablePath,
    target: opt.Targets,
    output: opt.Output,
    force: opt.Force = False,
    no_data: opt.NoData = False,
    share_labels: opt.ShareLabels = None,
    inputs: opt.Inputs = None,
    ignore: opt.Ignore = None,
    categories: opt.Categories = None,
    coerce: opt.Coerce = None,
    floor: opt.Floor = None,
    ceiling: opt.Ceiling = None,
    task: opt.Task = "auto",
    positive: opt.Positive = None,
    test: opt.Test = None,
    folds: opt.Folds = None,
    split: opt.Split = "auto",
    time: opt.Time = None,
    horizon: opt.Horizon = 0,
    resample: opt.Resample = None,
    missing_periods: opt.MissingPeriods = None,
    holidays: opt.Holidays = None,
    group: opt.Group = None,
    increasing: opt.Increasing = None,
    decreasing: opt.Decreasing = None,
    order: opt.Order = None,
    weight: opt.Weight = None,
    cell_budget: opt.CellBudget = CELL_BUDGET,
    predict_rows: opt.PredictRows = PREDICT_ROWS,
    sheet: opt.Sheet = None,
    range: opt.Range = None,
    encoding: opt.Encoding = None,
    na: opt.Na = None,
    dates: opt.Dates = None,
    decimal: opt.Decimal = None,
    fill_down: opt.FillDown = None,
    rename_duplicates: opt.RenameDuplicates = False,
    layers: opt.Layers = "auto",
    wiring: opt.Wiring = None,
    classic: opt.Classic = None,
    scale: opt.Scale = True,
    seed: opt.Seed = 0,
    trainer: opt.Trainer = None,
    neurons: opt.Neurons = None,
    activation: opt.Activation = None,
    alpha: opt.Alpha = None,
    rate: opt.Rate = None,
    epochs: opt.Epochs = None,
    global_bias: opt.GlobalBias = None,
    start: opt.Start = None,
    bias: opt.Bias = None,
    direct: opt.Direct = None,
    batch: opt.Batch = None,
    tries: opt.Tries = None,
    step: opt.Step = None,
    error: opt.Error = None,
    restarts: opt.Restarts = None,
) -> None:
    """`fit` and `simulate`, which take the same options."""
    context.with_resource(validate_output_path(output, [".xlsx"], force, [table]))
    is_simulation = context.info_name == "simulate"
    defaults = {"classic": is_simulation}
    given = defaults | {name: value for name, value in context.params.items() if value is not None}
    with terminal.report_progress(f"Reading {table.name}") as show_progress:
        from episodic.cli import reports
        from episodic.data.positive_class import infer_positive_class, set_positive_class
        from episodic.io.loading import load_dataset
        from episodic.model.pipeline import fit_model
        from episodic.model.settings import resolve_evaluation_defaults
        from episodic.model.simulation import simulate_model
        from episodic.workbook.table_source import resolve_table_source
        from episodic.workbook.write import write_workbook

        table_source = resolve_table_source(table, opt.build_read_options(given))
        if table_source.weight not in [*target, *(inputs or ()), *(ignore or ())]:
            weight = weight or table_source.weight
        if split == "auto" and not time:
            group = group or table_source.group
        require(
            not (is_simulation and (horizon or holidays)),
            "A learning workbook takes no --horizon or --holidays. Use fit.",
        )
        require(
            not (is_simulation and weight), "A learning workbook takes no row weights. Use fit."
        )
        settings = opt.build_settings(given)
        data = load_dataset(
            table,
            target,
            table_source.options,
            inputs or (),
            ignore or (),
            task,
            not is_simulation,
            split=split,
            time=time,
            period_options=settings.period_options,
            group=group,
            weight=weight,
            skipped=table_source.skipped,
        )
        settings = replace(settings, **opt.parse_monotonic_options(given, list(data.column_status)))
        if positive is not None:
            data = set_positive_class(data, positive)
        elif not settings.monotonic_cst:  # a rule's direction must not depend on class frequencies
            data = infer_positive_class(data)
        if coerced := [name for name, text in data.targets.formats.items() if text.coerce]:
            settings = replace(settings, coerce=coerced)
        if inputs or ignore:
            settings = replace(settings, inputs=data.input_columns)
        if not is_simulation:
            settings = replace(settings, **resolve_evaluation_defaults(data, test, folds))
        if is_simulation:
            model = simulate_model(data, settings, show_progress)
        else:
            shared_columns = (share_labels or ()) if no_data else None
            model = fit_model(data, settings, show_progress, shared_columns=shared_columns)
        show_progress(f"Writing {output.name}")
        model = write_workbook(model, output, not no_data, predict_rows, share_labels or ())
    reports.print_fit_report(model, output, not no_data)


app.command("fit", description="Train a model on a table, and write it as a workbook.")(
    run_training
)


@app.command()
def predict(
    context: typer.Context,
    workbook: opt.WorkbookPath,
    table: opt.TablePath,
    output: opt.Output,
    force: opt.Force = False,
    layer: Annotated[
        int | None, typer.Option(metavar="N", description="Use this layer, not the output layer.")
    ] = None,
    interval: Annotated[
        bool, typer.Option("--interval", metavar="", description="Add the intervals.")
    ] = False,
    level: Annotated[
        float | None,
        typer.Option(metavar="SHARE", description="Add intervals at this level, such as 0.8."),
    ] = None,
    explain: Annotated[
        bool, typer.Option("--explain", metavar="", description="Add each input's effect.")
    ] = False,
    rank: Annotated[
        bool,
        typer.Option(
            "--rank", metavar="", description="Sort the rows from the highest prediction."
        ),
    ] = False,
    about: Annotated[
        str | None,
        typer.Option(metavar="NAME", description="The target or class to explain and rank by."),
    ] = None,
    sheet: opt.Sheet = None,
    range: opt.Range = None,
    encoding: opt.Encoding = None,
    na: opt.Na = None,
    dates: opt.Dates = None,
    decimal: opt.Decimal = None,
    fill_down: opt.FillDown = None,
    rename_duplicates: opt.RenameDuplicates = False,
) -> None:
    """Add a workbook's predictions to a table, as CSV or xlsx."""
    context.with_resource(validate_output_path(output, [".csv", ".xlsx"], force, [workbook, table]))
    with terminal.report_progress(f"Scoring {table.name}"):
        from episodic.cli import reports
        from episodic.cli.scoring import ScoringOptions, score_file
        from episodic.workbook.reading.model import read_model

        model = read_model(workbook, predict_rows=False)
        if interval and level is None:
            level = model.predictor.level
        scored = score_file(
            model,
            table,
            output,
            opt.build_read_options(context.params),
            layer,
            ScoringOptions(level, explain, rank, about),
        )
    reports.print_scoring_report(scored, model.resolve_layer_number(layer), output)


@app.command()
def update(
    context: typer.Context,
    workbook: opt.WorkbookPath,
    output: opt.Output,
    tables: opt.NewTables = None,
    full_table: opt.FullTable = False,
    on_match: opt.OnMatch = None,
    force: opt.Force = False,
    no_data: opt.NoData = False,
    share_labels: opt.ShareLabels = None,
    sheet: opt.Sheet = None,
    range: opt.Range = None,
    encoding: opt.Encoding = None,
    na: opt.Na = None,
    dates: opt.Dates = None,
    decimal: opt.Decimal = None,
    fill_down: opt.FillDown = None,
    rename_duplicates: opt.RenameDuplicates = False,
) -> None:
    """Fit a workbook's model again with new rows, and compare it with the old one."""
    tables = tables or []
    context.with_resource(validate_output_path(output, [".xlsx"], force, [workbook, *tables]))
    with terminal.report_progress(f"Reading {workbook.name}") as show_progress:
        from episodic.cli.update_report import print_update_report
        from episodic.workbook.update import update_workbook

        options = opt.build_read_options(context.params)
        result = update_workbook(
            workbook,
            tables,
            output,
            options,
            show_progress,
            full_table=full_table,
            data=not no_data,
            on_match=on_match,
            share_labels=share_labels or (),
        )
    print_update_report(result, output)


@app.command()
def export(
    context: typer.Context,
    workbook: opt.WorkbookPath,
    output: opt.Output,
    force: opt.Force = False,
    format: Annotated[
        str | None,
        typer.Option(metavar="NAME", description="sheet, lambda or sql. By default, as FILE ends."),
    ] = None,
    dialect: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", description="duckdb (the default), sqlite, postgresql or spark."
        ),
    ] = None,
    table: Annotated[
        str | None,
        typer.Option(metavar="NAME", description="The table to score; cases by default."),
    ] = None,
    share_labels: opt.ShareLabels = None,
) -> None:
    """Write a workbook's model as one scoring tab, an Excel function or a SQL query."""
    format = format or ("sql" if output.suffix.lower() == ".sql" else "sheet")
    require_choice("--format", format, ["sheet", "lambda", "sql"])
    require(
        format == "sql" or dialect is table is None,
        f"--dialect and --table need --format sql; got --format {format}.",
    )
    suffix = ".sql" if format == "sql" else ".xlsx"
    context.with_resource(validate_output_path(output, [suffix], force, [workbook]))
    with terminal.report_progress(f"Exporting {workbook.name}"):
        from episodic.export.write import export_spreadsheet, export_sql
        from episodic.io.files import write_atomically
        from episodic.workbook.reading.model import read_model

        model, shared_columns = read_model(workbook, predict_rows=False), share_labels or ()
        if format == "sql":
            table = "cases" if table is None else table
            query = export_sql(model, table, dialect or "duckdb", shared_columns)
            with write_atomically(output) as file:
                file.write(f"{query}\n".encode())
        else:
            export_spreadsheet(model, output, format, shared_columns)
    terminal.print_message(f"Wrote {output}, from layer {model.output_layer}.", "bold green")


@app.command()
def layers(
    workbook: opt.WorkbookPath,
    as_json: Annotated[
        bool, typer.Option("--json", metavar="", description="Print JSON, for programs.")
    ] = False,
) -> None:
    """Show each layer's MSE, with any edits made to the workbook."""
    from episodic.cli import reports
    from episodic.workbook.reading.model import read_model

    print_report = reports.print_json_report if as_json else reports.print_layer_scores
    print_report(read_model(workbook, predict_rows=False))


@app.command()
def verify(
    workbook: opt.WorkbookPath,
    engine: Annotated[
        str, typer.Option(metavar="NAME", description="ironcalc or libreoffice.")
    ] = "ironcalc",
) -> None:
    """Recalculate every formula, and compare with the stored values and with Python."""
    with terminal.report_progress(f"Recalculating {workbook.name}"):
        from episodic.cli import reports
        from episodic.workbook.verification.verify import verify_workbook

        findings = verify_workbook(workbook, engine)
    reports.print_findings(findings, engine)
    raise typer.Exit(int(bool(findings)))


app.command(
    "simulate", description="Write a workbook that trains the classic network in its own formulas."
)(run_training)


@app.command()
def template(
    context: typer.Context,
    output: opt.Output,
    rows: opt.TemplateRows = TEMPLATE_ROWS,
    columns: opt.TemplateColumns = TEMPLATE_COLUMNS,
    force: opt.Force = False,
) -> None:
    """Write an empty workbook that fits itself to the data that you paste into it."""
    context.with_resource(validate_output_path(output, [".xlsx"], force, []))
    with terminal.report_progress(f"Writing {output.name}"):
        from episodic.workbook.template.write import write_template

        write_template(output, rows, columns)
    terminal.print_message(f"Wrote {output}. Open it, and paste your table on Data.", "bold green")


@app.command()
def demo(
    context: typer.Context,
    name: Annotated[
        str | None, typer.Argument(description="Leave it out to list the demos.")
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", metavar="FILE", description="By default NAME.xlsx, or NAME.csv."
        ),
    ] = None,
    force: opt.Force = False,
) -> None:
    """Write an example workbook, or a made-up table to practise on."""
    from episodic.cli import reports
    from episodic.demos import DEMOS
    from episodic.demos.tables import SAMPLE_TABLES
    from episodic.io.files import write_atomically
    from episodic.workbook.write import write_workbook

    if name is None:
        terminal.print_message("Workbooks", "bold")
        terminal.print_pairs({name: example.description for name, example in DEMOS.items()})
        terminal.print_message()
        terminal.print_message("Tables, as CSV", "bold")
        terminal.print_pairs({name: example.description for name, example in SAMPLE_TABLES.items()})
        return
    require_choice("The demo", name, [*DEMOS, *SAMPLE_TABLES])
    if name in SAMPLE_TABLES:
        output = output or Path(f"{name}.csv")
        with validate_output_path(output, [".csv"], force, []), write_atomically(output) as file:
            SAMPLE_TABLES[name].make().to_csv(file, index=False)
        terminal.print_message(f"Wrote {output}: {SAMPLE_TABLES[name].description}", "bold green")
        return
    output = output or Path(f"{name}.xlsx")
    context.with_resource(validate_output_path(output, [".xlsx"], force, []))
    with terminal.report_progress(f"Building {output.name}"):
        model = write_workbook(DEMOS[name].build_model(), output)
    reports.print_fit_report(model, output)
