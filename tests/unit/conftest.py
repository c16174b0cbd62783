from hypothesis import HealthCheck, settings

# The same examples on every run and machine, however busy it is.
settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")
