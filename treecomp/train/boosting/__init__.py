"""Gradient boosting. `rounds` is the loop, and `estimators` its public face."""
