"""A model that gives about the paper's source counts, for demonstrations. It is not the paper's result."""

DEMO_MODEL = "ldde"
DEMO_PARAMETERS = {
    "log_phi_star": -3.91,
    "log_l_star": 22.27,
    "alpha": 1.51,
    "sigma": 1.4,
    "z_c": 2.02,
    "log_l_a": 27.33,
    "a": 0.52,
    "p1": 6.62,
    "p2": -0.41,
}
