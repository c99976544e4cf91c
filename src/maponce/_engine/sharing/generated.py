"""A generator's rows on the remote. Its workers never come here: the calling process does."""

from collections.abc import Sequence

from maponce._config import RemoteSettings
from maponce._engine.sharing.results import Shelf, share
from maponce._engine.source import records_of
from maponce._remote.remote import connect
from maponce._remote.upload import Upload
from maponce._results.validity import Demands, look_up
from maponce._store.step import Step
from maponce._view.subject import LineageStep


def fetch(
    settings: RemoteSettings, step: Step, input_keys: Sequence[str], link: LineageStep
) -> None:
    """Download the shares that this machine lacks."""
    remote = connect(settings)
    for key in input_keys:
        shelf, local = Shelf(remote, step, key, Demands()), look_up(step, key)
        with remote.forgiving():
            for entry in () if local.hit else shelf.results():
                if (local := shelf.fetch(entry, local, *records_of((link,)))).hit:
                    break


def send(settings: RemoteSettings, step: Step, input_keys: Sequence[str]) -> None:
    for key in input_keys:
        if hit := look_up(step, key).hit:
            share(Upload(connect(settings), hit.run), is_new=False)
