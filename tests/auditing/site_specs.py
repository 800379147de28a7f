NAME = "<b>%{x}</b>"
# Three waits of 10 s outlast an outage of 30 s, and four slots carry four times the load.
SCENARIO = {
    "duration": 300,
    "job_types": [{"name": "mail", "rate": 1, "duration": {"dist": "exponential", "mean": 1}, "dependency": NAME}],
    "dependencies": [{"name": NAME}],
    "pools": [{"workers": 4}],
}
TODAY = {"name": "today", "retry": {"max_attempts": 4, "curve": "fixed", "base": 10}}
SHOP = {
    "name": "Shop",
    "scenario": SCENARIO,
    "policies": [TODAY],
    "audit": {"faults": ["outage"], "survive": {"outage": "2m"}},
}
