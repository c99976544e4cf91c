"""A map with a remote: it asks for the result, then for single rows, and uploads as it goes."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from maponce._config import RemoteSettings
from maponce._digest import Hash, digest_of
from maponce._engine import explain, sampling, tuning
from maponce._engine.explain import Site
from maponce._engine.plan import Plan
from maponce._engine.reuse import keys, linked
from maponce._engine.reuse.coverage import Coverage
from maponce._engine.reuse.lenders import lenders_for, may_borrow
from maponce._engine.sharing import results, transfers
from maponce._engine.sharing.alone import Alone, Offer
from maponce._engine.sharing.preview import Preview, Wanted
from maponce._engine.sharing.results import Shelf
from maponce._engine.worker import termination
from maponce._engine.workspace import Workspace
from maponce._platform import cached_property
from maponce._remote import download
from maponce._remote.entries import Entry
from maponce._remote.remote import connect
from maponce._remote.upkeep import Inventory
from maponce._remote.upload import Upload
from maponce._results.validity import Lookup, look_up
from maponce._store import layout, locks, records
from maponce._store.pins import Pin
from maponce._store.run import Run
from maponce._store.step import runs_named


class Team(Alone):
    def __init__(self, settings: RemoteSettings, plan: Plan, site: Site) -> None:
        self._remote, self._plan, self._site = connect(settings), plan, site
        self._shelf = Shelf(self._remote, plan.output_step, plan.input_key, plan.demands)
        self._uploads: dict[Run, Upload] = {}
        self._borrowed: list[tuple[Run, Pin]] = []

    def look_up(self, local: Lookup) -> Lookup:
        """After a local miss, download the result if the remote has one that is valid here."""
        plan, found = self._plan, local
        if local.hit or plan.options.force:
            return local
        if (
            not plan.is_kept
            and (found := look_up(plan.output_step, plan.input_key, plan.demands)).hit
        ):
            return found
        with self._remote.forgiving():
            for entry in self._shelf.results(self._has_same_cells):
                step_record = explain.step_record(plan, self._site)
                found = self._shelf.fetch(entry, found, step_record, plan.run_record)
                if found.hit:
                    plan.output_step.note_call(explain.call_key(plan, self._site))
                    return found
            self._pull_named_run()
        return local

    def borrow(self, workspace: Workspace) -> None:
        """Download the pieces that answer rows for which this machine has no answer."""
        run = workspace.run
        if workspace.coverage.is_complete or not may_borrow(self._plan):
            return
        with locks.turn(run.path), self._remote.forgiving():
            asked = records.read(run.path / layout.ASKED)
            if asked and asked["by"] in set(run.users()) - {locks.own_name()}:
                inputs = asked["inputs"]  # another rank has fetched what there is
            elif not run.is_finished:
                inputs = [self._fetch(some, run) for some in self._preview(workspace.coverage)[0]]
                with records.writing(run.path):
                    records.write(
                        run.path / layout.ASKED, {"by": locks.own_name(), "inputs": inputs}
                    )
            else:
                return
            step, others = self._plan.output_step, set(inputs) - {run.input_key}
            lenders = [lender for key in inputs if key in others for lender in step.runs_on(key)]
            self._borrowed += [(lender, pin) for lender in lenders if (pin := lender.try_pin())]
            workspace.take_stock(lenders)

    @contextmanager
    def uploading(self, workspace: Workspace) -> Iterator[None]:
        """Upload the finished rows every so often, and once more at an error or a SIGTERM."""
        if not (self._remote.settings.uploads and self._plan.is_kept):
            yield
            return
        is_over = threading.Event()

        def upload() -> None:
            self._upload_unfinished(workspace.run)

        def keep_uploading() -> None:
            while not is_over.wait(tuning.UPLOAD_SECONDS):
                upload()

        threading.Thread(target=keep_uploading, name="maponce-upload", daemon=True).start()
        try:
            with termination.last_words(upload):
                yield
        except Exception:
            upload()
            raise
        finally:
            is_over.set()

    def share(self, run: Run, *, is_new: bool) -> None:
        """Upload a result, and let go of what was downloaded only to build it."""
        for lender, pin in self._borrowed:
            pin.at_end(lender.delete_unless_shared)
        self._borrowed.clear()
        if self._plan.is_kept:
            results.share(
                self._upload_of(run), is_new=is_new, input_digest=lambda: self._digest_for(run)
            )

    def offer(self) -> Offer:
        plan = self._plan
        with self._remote.forgiving():
            for entry in () if plan.options.force else self._shelf.results(self._has_same_cells):
                return Offer(len(plan.table), entry.size, is_result=True)
            here = sampling.coverage_from(plan, lenders_for(plan))
            if may_borrow(plan) and not here.is_complete:
                wanted, coverage = self._preview(here)
                return Offer(coverage.answered - here.answered, sum(some.size for some in wanted))
        return Offer()

    def _has_same_cells(self, entry: Entry) -> bool:
        is_comparable = entry.input_digest and entry.fingerprint == self._plan.fingerprint
        return bool(is_comparable) and entry.input_digest == self._input_digest

    def _digest_for(self, run: Run) -> str | None:
        """Two machines that each computed an earlier step name its rows differently.

        Keys bridge that, but a function with state lends no single rows.
        """
        manifest = run.read_manifest()
        return self._input_digest if manifest and manifest.state else None

    @cached_property
    def _input_digest(self) -> str:
        plan, cells = self._plan, Hash()
        for _, some in keys.in_windows(plan.job, range(len(plan.table)), None, linked.BOTH):
            cells.update(some.tobytes())
        return digest_of(cells.hexdigest(), plan.carried_state)

    def _pull_named_run(self) -> None:
        """`reuse_from` may name a map that failed on another machine."""
        name, cache = self._plan.options.reuse_from, self._plan.step.cache
        if name and self._remote.may_read and not runs_named(cache, name):
            for held in Inventory(self._remote, checks_signatures=True).runs:
                if held.entry.fingerprint == name:
                    transfers.pull(self._remote, held.entry, cache)

    def _preview(self, coverage: Coverage) -> tuple[list[Wanted], Coverage]:
        preview, key = Preview(self._remote, self._plan, coverage), self._plan.input_key
        entries = self._shelf.entries if self._remote.may_read else []
        lending = [entry for entry in entries if not (entry.manifest and entry.manifest.state)]
        return preview.wanted_of(
            sorted(lending, key=lambda e: e.input_key != key)
        ), preview.coverage

    def _fetch(self, wanted: Wanted, own: Run) -> str:
        """Return the input key of the run that now holds the pieces."""
        entry, run = wanted.entry, own
        if entry.input_key != own.input_key:
            record = {key: entry.run_record[key] for key in ("fingerprint", "lineage")}
            run, pin = self._plan.output_step.open_run(
                digest_of(entry.name),
                entry.step_record,
                {**record, "borrowed": True},
                private=False,
            )
            self._borrowed.append((run, pin))
        with (
            self._remote.forgiving(),
            transfers.showing(f"download {entry.link}", wanted.size) as advance,
        ):
            if self._remote.may_read:
                download.add_pieces(self._remote, entry, wanted.choices, wanted.keys, run, advance)
        return run.input_key

    def _upload_unfinished(self, run: Run) -> None:
        # A full disk or a removed folder is for the map to report.
        with suppress(OSError), locks.turn(run.path), self._remote.forgiving("write"):
            if self._remote.may_write and not (run.is_finished or self._plan.step.is_stateful):
                self._upload_of(run).send()

    def _upload_of(self, run: Run) -> Upload:
        return self._uploads.setdefault(run, Upload(self._remote, run))
