"""Runs a batch on the console: results on stdout; progress, errors and the summary on stderr."""

import time

from shannon_cli.batch.evaluation.audit import AuditReport
from shannon_cli.batch.executors.thread_pool import Tick
from shannon_cli.batch.jobs import RowFinished
from shannon_cli.batch.rows import RowSpool
from shannon_cli.batch.runner import Batch
from shannon_cli.batch.summary import BatchSummary
from shannon_cli.cli import hints
from shannon_cli.cli.frontend import ConsoleFrontend
from shannon_cli.cli.job_monitor import JobMonitor
from shannon_cli.cli.output import report
from shannon_cli.cli.output.streams import stderr, stdout
from shannon_cli.client.batch_costs import iter_request_bodies
from shannon_cli.client.batch_run import BatchRun
from shannon_cli.client.batch_setup import BatchSetup
from shannon_cli.core.errors import UsageError, truncate_for_display
from shannon_cli.core.exit_status import ExitStatus
from shannon_cli.core.formatting import format_count


def print_request_bodies(setup: BatchSetup, path: str) -> ExitStatus:
    rows = setup.load_rows(path)
    _report_unreadable_rows(setup, rows)
    for body in iter_request_bodies(setup, rows):
        stdout.write(body + b"\n")
    return ExitStatus.COMPLETE


def run_on_console(setup: BatchSetup, path: str, frontend: ConsoleFrontend) -> ExitStatus:
    start_time = time.monotonic()
    run = BatchRun(setup, path)
    batch = run.batch
    _report_unreadable_rows(setup, batch.rows)
    row_count = None if setup.settings.batch.follow else len(batch.pending_indices)
    monitor = JobMonitor(setup.runtime, frontend, row_count, "row")
    run.was_delivered = setup.settings.batch.follow  # a stream is too long to save in the log
    try:
        with run:
            _send_rows(batch, monitor)
            # Ctrl-C signals the entire pipeline, so the reader may have lost what it had read.
            run.was_delivered |= monitor.signal_number is None
    except BrokenPipeError:
        monitor.raise_if_interrupted()
        raise
    run.write_outputs()
    error = batch.summary.get_exit_error(setup.runtime.pool.abort_policy)
    if error and error.message and not monitor.signal_number:
        hints.report_error(error)
    if error or setup.settings.console.usage or not frontend.is_quiet:
        stderr.print_notice(_format_summary(setup, batch.summary, time.monotonic() - start_time))
    monitor.raise_if_interrupted()
    for accuracy_report in run.accuracy_reports:
        stderr.print_notice(accuracy_report)
    if run.cost_notice:
        frontend.print_notice(run.cost_notice)
    return error.exit_status if error else ExitStatus.COMPLETE


def _send_rows(batch: Batch, monitor: JobMonitor) -> None:
    with monitor.handle_signals():
        for event in batch.run():
            monitor.show_event(event)
            if isinstance(event, RowFinished):
                monitor.progress.record_completion(event.is_success)
            elif isinstance(event, Tick):
                _write_ready_lines(batch, monitor)
            elif isinstance(event, AuditReport):
                monitor.progress.clear_bar()
                stderr.print_notice(event.format_report())
    batch.close()
    _write_ready_lines(batch, monitor)


def _write_ready_lines(batch: Batch, monitor: JobMonitor) -> None:
    while batch.checkpoint.path is None and (lines := batch.read_ready_lines()):
        if stdout.is_terminal:
            monitor.progress.clear_bar()
        stdout.write(b"".join(lines))
        batch.mark_delivered(len(lines))


def _report_unreadable_rows(setup: BatchSetup, rows: RowSpool) -> None:
    """Report them before the other rows are billed, with one example for each error code."""
    unreadable_rows = [row for row in rows.skipped_rows.values() if row.status == "unreadable"]
    if setup.settings.console.quiet or not unreadable_rows:
        return
    stderr.print_notice(f"{format_count(len(unreadable_rows), 'row')} cannot be read, such as:")
    for code in dict.fromkeys(row.code for row in unreadable_rows):
        example = next(str(row.error) for row in unreadable_rows if row.code is code)
        hints.report_error(UsageError(example, code=code))


def _format_summary(setup: BatchSetup, summary: BatchSummary, elapsed_seconds: float) -> str:
    counts = [f"{count} {status}" for status, count in summary.status_counts.most_common()]
    text = format_count(summary.status_counts.total(), "row")
    if counts:
        text += f": {', '.join(counts)}"
    if summary.resumed_count:
        text += f" ({summary.resumed_count} resumed)"
    if setup.runtime.budget.usage_totals.request_count:
        text += f"; {report.format_usage_totals(setup.runtime.budget.usage_totals)}"
    text += f"; {elapsed_seconds:.1f} s"
    if (row := summary.first_failure) and not setup.runtime.pool.abort_policy.reason:
        reason = truncate_for_display(row.exception.message if row.exception else row.status, 200)
        text += f"; first failure, row {truncate_for_display(row.id, 40)}: {reason}"
    if summary.has_non_retryable_failures and setup.output_path:
        text += "; only --retry-failed resends truncated and invalid rows"
    return text
