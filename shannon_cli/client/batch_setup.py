"""Turns the settings of a batch into its runtime, its options and its validated rows."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, closing
from functools import partial
from itertools import chain

from shannon_cli.attachments import loader
from shannon_cli.batch import packing
from shannon_cli.batch.checkpoint.reader import STALE_FILE_SUFFIX
from shannon_cli.batch.evaluation.accuracy import validate_expect_names
from shannon_cli.batch.executors.context import BatchRuntime
from shannon_cli.batch.fingerprint import RequestFingerprinter
from shannon_cli.batch.row_requests import RowOptions, RowRequestBuilder
from shannon_cli.batch.row_validator import RowValidator
from shannon_cli.batch.rows import RowSpool
from shannon_cli.batch.runner import BatchOptions
from shannon_cli.client import request_builder
from shannon_cli.client.session import Session
from shannon_cli.client.tool_setup import ToolSetup
from shannon_cli.config.loader import Settings
from shannon_cli.core.errors import UsageError
from shannon_cli.datasets.records import Record
from shannon_cli.datasets.source import BatchSource
from shannon_cli.datasets.stream_reader import stream_stdin_records
from shannon_cli.prompts.template import Template

_FOLLOW_INCOMPATIBLE_SETTINGS = ("csv", "xlsx", "sample", "audit", "expect", "dry_run")
_SPREADSHEET_FLAGS = {".xlsx": "--xlsx", ".csv": "--csv", ".tsv": "--csv"}
_LINES_HINT = (
    "The input is read as lines, each of which is {{input}}. "
    "If it has columns or fields, pass --input-format tsv, csv or jsonl."
)


class BatchSetup:
    def __init__(self, session: Session, tool_setup: ToolSetup, exit_stack: ExitStack) -> None:
        self.exit_stack = exit_stack  # closes the files of the batch
        self.settings = settings = session.settings
        self.print_notice = session.frontend.print_notice
        self.output_path = get_output_path(settings)
        self.delimiter = ","  # for CSV output; `load_rows` sets that of the input
        self._output_paths = list(filter(None, _get_output_paths(settings).values()))
        self._read_options = request_builder.build_read_options(settings)
        file_names, variables = settings.attachments.names, settings.request.variables
        file_name_templates = [Template(name, variables) for name in file_names if "{{" in name]
        common_files = [name for name in file_names if "{{" not in name]
        builder = request_builder.RequestBuilder(session, common_files, self._output_paths)
        targets = session.targets.resolve_targets()
        pipeline = session.build_pipeline(targets, settings.concurrency.jobs)
        self.runtime = BatchRuntime(pipeline, session.build_run_limits())
        self.target = pipeline.targets[0]
        self.prompts = builder.create_prompt_builder(self.target.model, tool_setup.definitions)
        pack_size = settings.batch.pack_size or 1
        self.options = BatchOptions(
            builder.create_validator(tool_setup.tool_executor)._replace(requires_all_tools=True),
            pack_size,
            session.create_cache(pipeline, accepts_packed=pack_size > 1),
            session.create_recorder(pipeline),
            settings.batch.retry_failed,
            None if settings.batch.follow else settings.batch.sample_size,
            settings.batch.audit_size,
        )
        if pack_size > 1:
            packing.validate_packable(self.prompts)
        system = builder.system_template
        self._row_options = RowOptions(
            id_field=settings.batch.id_field,
            file_name_templates=file_name_templates,
            system_template=system if system.placeholder_names else None,
            is_model_explicit=settings.is_explicit("model"),
            is_system_explicit=any(map(settings.is_explicit, ("system", "system_file"))),
        )

    def load_rows(self, source: object) -> RowSpool:
        """Read and validate all of `source`, which is a path or an iterable."""
        if isinstance(source, str):
            rows, name = self._load_file(source)
        else:
            (rows, records), name = self.open_stream(source), "the input"
            rows.load_records(records)
            if not rows:
                return rows
        if not rows:
            raise UsageError(f"{name} has no rows")
        if sum(not row.error for row in rows.skipped_rows.values()) == len(rows):
            raise UsageError(f"every row of {name} is empty, so there is nothing to send")
        expected_columns = self.settings.batch.expected_columns
        validate_expect_names(expected_columns, rows.columns, self.options.validator)
        return rows

    def open_stream(self, source: object) -> tuple[RowSpool, Iterator[Record]]:
        """Return an empty spool, and the records of `source`: "-" for stdin, or an iterable."""
        if isinstance(source, str):
            input_format, has_template = (
                self.settings.batch.input_format,
                bool(self.prompts.template),
            )
            records = stream_stdin_records(input_format, self._read_options, has_template)
        else:
            from shannon_cli.datasets.iterable_reader import iter_item_records

            records = iter_item_records(source)
        if first_record := next(records, None):  # it determines the kind of input
            return self._create_spool(first_record.kind, "."), chain([first_record], records)
        if isinstance(source, str):
            raise UsageError("stdin has no rows")
        return self._create_spool("lines", "."), records

    def _load_file(self, path: str) -> tuple[RowSpool, str]:
        group, template = self.settings.batch, self.prompts.template
        source = BatchSource(
            path, group.input_format, self._read_options, group.sheet, self.print_notice
        )
        if template and source.kind == "lines" and not group.input_format:
            try:  # a table is read as lines if it is piped, or is Excel's "Unicode Text" (.txt)
                template.render_text({"input": ""})
            except UsageError as error:
                raise error.copy_with(hint=_LINES_HINT) from None
        rows = self._create_spool(source.kind, source.base_directory)
        columns = rows.request_builder.get_required_columns()
        with closing(source):
            rows.load_records(source.iter_records(columns, bool(template), self._output_paths))
        self.delimiter = source.delimiter
        return rows, source.name

    def _create_spool(self, input_kind: str, directory: str) -> RowSpool:
        runs_tools = self.options.validator.tool_executor is not None
        read_file = partial(
            loader.read_confined_attachment,
            directory,
            read_options=self._read_options,
            print_notice=self.print_notice,
        )
        row_validator = RowValidator(
            RowRequestBuilder(self.prompts, input_kind, self._row_options),
            RequestFingerprinter(self.target.server, self.settings.validation.extract, runs_tools),
            self.runtime.pipeline,
            read_file,
            will_pack=self.options.pack_size > 1,
        )
        return self.exit_stack.enter_context(closing(RowSpool(row_validator)))


def get_output_path(settings: Settings) -> str | None:
    return None if settings.output.path == "-" else settings.output.path


def validate_settings(settings: Settings, input_path: str | None) -> None:
    """Raise UsageError for settings that conflict. `input_path` is None for an iterable."""
    group, output_path = settings.batch, get_output_path(settings)
    if settings.is_argument("audit") and group.pack_size in (None, 1):
        raise UsageError("--audit compares packed answers with unpacked ones, so it needs --pack")
    if group.follow and input_path not in ("-", None):
        hint = "For a file: tail -f -n +1 FILE | shannon batch --follow"
        raise UsageError("--follow reads stdin", hint)
    for name in _FOLLOW_INCOMPATIBLE_SETTINGS if group.follow else ():
        if settings.is_explicit(name) and settings.values[name]:
            raise UsageError(f"--follow and --{name.replace('_', '-')} cannot be used together")
    stdout_count = [output_path or "-", group.csv_file, group.xlsx_file].count("-")
    if stdout_count > 1 and not settings.output.dry_run:
        raise UsageError("the results and a spreadsheet cannot both go to stdout", "Add -o FILE.")
    for path in (input_path, *request_builder.list_input_paths(settings)):
        request_builder.require_distinct_paths(input=path, **_get_output_paths(settings))
    if output_path and not os.path.exists(output_path):  # an existing file must still resume
        stem, extension = os.path.splitext(output_path)
        if flag := _SPREADSHEET_FLAGS.get(extension.lower()):
            message = f"--output writes JSON Lines, so {output_path} would not be a spreadsheet"
            raise UsageError(message, f"Pass both: -o {stem}.jsonl {flag} {output_path}")


def _get_output_paths(settings: Settings) -> dict[str, str | None]:
    path, group = get_output_path(settings), settings.batch
    paths = {"output": path, "csv": group.csv_file, "xlsx": group.xlsx_file}
    return paths | {"stale_results": path and path + STALE_FILE_SUFFIX}
