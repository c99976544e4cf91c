"""A map's dealings with the team's cache. With no remote set, only `alone.py` is imported."""

from maponce._config import remote_settings
from maponce._engine.explain import Site
from maponce._engine.plan import Plan
from maponce._engine.sharing.alone import Alone


def team_for(plan: Plan, site: Site) -> Alone:
    if not plan.is_cacheable or (settings := remote_settings()) is None:
        return Alone()
    from maponce._engine.sharing.team import Team

    return Team(settings, plan, site)
