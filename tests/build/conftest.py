from support.cached_project import misbehave, project  # noqa: F401
from support.store_fixtures import *  # noqa: F403
