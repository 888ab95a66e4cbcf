"""Sends many requests concurrently. Start reading at `runner.py`.

An input *record* is validated and becomes a *row*. A *task* is a row that has no result yet. A
*job* is a worker's unit of work: it sends one task, or a *pack* of tasks in one request.

    Input        row_validator, row_requests    a record becomes a row and its request
                 fingerprint, rows              the row's identity; rows are spooled to disk
    Storage      results, checkpoint/           the typed result; the results file and resuming
    Sending      runner, follow                 the run; its variant for unbounded input
                 scheduler, jobs                tasks become jobs; the job for one row
                 packing, pack_jobs             the request for a pack; the job for a pack
                 executors/                     the worker threads and their shared state
                 abort_policy, summary          when to abort; the counts and the exit status
    Measuring    evaluation/                    accuracy, the packing audit, the cost estimate

Threads: the caller's thread loads the rows and receives every event. Workers call the scheduler one
at a time, then run their jobs, which record their own results. When a run is interrupted, the
caller's thread cancels the jobs whose workers are still waiting for the server.
"""
