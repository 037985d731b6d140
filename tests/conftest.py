import os

from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

# The developer's own settings must not steer the tests.
for name in list(os.environ):
    if name.startswith("EXTDEPS_"):
        del os.environ[name]
