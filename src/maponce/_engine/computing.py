"""Computing the missing rows: what the scheduler reports, acted on."""

from collections.abc import Callable
from contextlib import suppress

from maponce._arrow.schema import Features
from maponce._engine import notices, tuning
from maponce._engine.plan import Plan
from maponce._engine.progress import Progress
from maponce._engine.scheduling import tiling
from maponce._engine.scheduling.scheduler import Died, Event, GaveUp, Looked, Replied, Scheduler
from maponce._engine.worker import termination
from maponce._engine.worker.protocol import Pool, Reply
from maponce._engine.worker.recovery import failure_of
from maponce._engine.workspace import Workspace
from maponce._messages import printable
from maponce._store.failures import Failure
from maponce._store.pins import Pin
from maponce._store.run import Run


class OutOfOrder(Exception):
    """The function has changed its state, and had not been given all the rows before."""

    def __init__(self, state: list[str]) -> None:
        self.state = state


class Computation:
    def __init__(
        self,
        plan: Plan,
        workspace: Workspace,
        pool: Pool,
        progress: Progress,
        open_private_run: Callable[[], tuple[Run, Pin]],
    ) -> None:
        self.state: list[str] = []  # the user's objects that the function has changed
        self._plan, self._workspace, self._progress = plan, workspace, progress
        self._open_private_run = open_private_run
        self._scheduler = Scheduler(plan.job, plan.identity, workspace, pool)
        self._has_answered = self._has_returned = self._has_warned = False
        self._retries = 0
        self._patience = tuning.HOPELESS_CALLS * plan.job.grid + workspace.known_failures
        self._first_rows = workspace.coverage.missing(range(len(plan.table)), self._patience)

    def run(self, final_types: Features) -> None:
        """Return when no row is missing, or another process has finished the run."""
        self._keep_to_max_errors()
        with termination.deferred():
            try:
                for event in self._scheduler.events(final_types):
                    self._act_on(event)
            except BaseException:
                for event in self._scheduler.wind_down():
                    with suppress(Exception):  # the first error is the one to report
                        self._act_on(event)
                raise

    def _act_on(self, event: Event) -> None:
        workspace, coverage = self._workspace, self._workspace.coverage
        match event:
            case Looked(survey, unsealed, is_busy):
                workspace.absorb(survey)
                done = coverage.answered + coverage.failed + unsealed + survey.unsealed_rows
                self._progress.count_trouble(coverage.failed, self._retries)
                self._progress.show(done, [] if is_busy else survey.peers)
                self._keep_to_max_errors()
            case Replied(reply, held):
                self._hear(reply, held)
            case Died(lane):
                workspace.salvage(lane)
            case GaveUp(rows, error):
                if not rows or not self._plan.job.policy.is_tolerant:
                    raise error
                self._set_aside([failure_of(rows, error)], error)

    def _hear(self, reply: Reply, held: list[range]) -> None:
        self._has_answered |= reply.has_answered
        self._has_returned |= reply.returned
        self._retries += reply.retries
        if reply.state and not self.state:
            self.state = reply.state
            self._go_on_alone(reply.state_since, held)
        for sealed in reply.sealed:
            self._workspace.seal(sealed)
        if self.state and self._has_returned and not self._has_warned:
            self._has_warned = True
            notices.stateful(self._plan, self.state)
        if reply.last_failure is not None:
            self._set_aside(reply.failures, reply.last_failure)
        if reply.error is not None:
            raise reply.error

    def _set_aside(self, failures: list[Failure], last_error: BaseException) -> None:
        workspace, coverage = self._workspace, self._workspace.coverage
        workspace.set_aside(failures)
        self._progress.count_trouble(coverage.failed, self._retries)
        self._keep_to_max_errors(last_error)
        is_fruitless = not self._has_answered and coverage.answered == workspace.reused
        if (
            is_fruitless
            and len(self._first_rows) == self._patience
            and not coverage.is_missing(self._first_rows).any()
        ):
            last_error.add_note(
                f"the first {tuning.HOPELESS_CALLS} calls all failed. That looks like a bug or an "
                "outage, so on_error does not set them aside"
            )
            raise last_error

    def _keep_to_max_errors(self, error: BaseException | None = None) -> None:
        """Failures count whoever met them, so that all ranks and later calls agree."""
        coverage, limit = self._workspace.coverage, self._plan.job.policy.max_errors
        if coverage.failed > self._plan.most_failed:
            last = coverage.failures[-1]
            error = error or RuntimeError(
                f"row {last.rows[0]} failed in another call, with {printable(last.summary)}"
            )
            error.add_note(f"{coverage.failed} rows have failed, past max_errors={limit}")
            raise error

    def _go_on_alone(self, since: int, held: list[range]) -> None:
        """Rows made before any change of state are still right, but none after it."""
        workspace, coverage = self._workspace, self._workspace.coverage
        self._plan.output_step.mark_stateful()
        if self._plan.workers is None:
            reached = max(span.stop for span in held)
            others = tiling.gaps(reached, held)
            skipped = coverage.answers_within(range(since, reached))[0]
            if len(skipped) or any(coverage.first_missing(gap) < gap.stop for gap in others):
                raise OutOfOrder(self.state)
            coverage.give_back_from(reached)
        if not workspace.run.is_private:
            workspace.move_to(*self._open_private_run())
        workspace.reused = min(workspace.reused, coverage.answered)
